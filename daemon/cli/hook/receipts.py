"""What a hook has been sent."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from attrs import frozen

from daemon.cli import figures
from daemon.cli.hook.hooks import BASE, HOOKS, resolve
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.decoding import Json, decode
from daemon.client.naming import is_whole_id, the_one
from daemon.client.paging import listing
from daemon.client.shapes import Reason
from daemon.client.transport import Request, below


@frozen
class _Delivery:
    id: str
    received_at: datetime
    delivered_at: datetime | None
    deferral_reason: Reason | None
    event_type: str | None = None

    def row(self) -> tuple[str, ...]:
        waiting = self.deferral_reason.detail if self.deferral_reason else "waiting"
        state = "delivered" if self.delivered_at else waiting
        return self.id, figures.local_time(self.received_at), self.event_type or "-", state


@frozen
class _Payload:
    encoding: str
    data: str


def _deliveries(client: Client, hook: str, state: str = "all") -> Iterator[Json]:
    return listing(client.link.send, below(HOOKS, resolve(client, hook), "deliveries"), state=state)


def show(
    client: Client, screen: Screen, hook: str, pending: bool, count: int, as_json: bool
) -> None:
    found = list(islice(_deliveries(client, hook, "pending" if pending else "all"), count + 1))
    if as_json:
        screen.json({"deliveries": found[:count]})
    elif found:
        rows = (decode(row, _Delivery).row() for row in found[:count])
        screen.table(("DELIVERY", "RECEIVED", "EVENT", "STATE"), *rows)
    else:
        screen.note("None waits." if pending else "Nothing has come with a good signature.")
    if len(found) > count:
        screen.note("There are older ones, which a larger -n shows.")


def show_payload(client: Client, screen: Screen, hook: str, typed: str, as_json: bool) -> None:
    if not is_whole_id(delivery_id := typed.lower()):
        every = (decode(row, _Delivery) for row in _deliveries(client, hook))
        found = {d.id: d.row()[1] for d in every if typed and d.id.startswith(delivery_id)}
        delivery_id = the_one(found, "delivery", typed, "creche hook deliveries HOOK")
    detail = client.link.send(Request("GET", below(BASE, "deliveries", delivery_id))).body
    if as_json:
        screen.json(detail)
        return
    payload = decode(detail.get("payload"), _Payload)
    if payload.encoding != "utf8":
        screen.note(f"It is not text, so this is its {payload.encoding}.")
    screen.report(*payload.data.splitlines())
