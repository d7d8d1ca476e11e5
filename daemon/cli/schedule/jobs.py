"""Scheduled jobs."""

from collections.abc import Iterator
from datetime import datetime

import click
from attrs import frozen

from daemon.cli import figures
from daemon.cli.quantities import as_typed
from daemon.cli.screen import Screen
from daemon.cli.target import Target
from daemon.client.api import Client
from daemon.client.decoding import Json, decode, given
from daemon.client.errors import Refused
from daemon.client.paging import listing
from daemon.client.resources import Resource, Valued, post
from daemon.client.transport import Request, below

JOBS = "/extensions/schedule/jobs"
INTERVAL_SECONDS_MIN = 60
DURATION_SECONDS_MAX = 365 * 86400


@frozen
class _Job:
    id: str
    session_id: str
    kind: str
    prompt: str
    next_at: datetime
    every_seconds: int | None

    def lines(self) -> list[str]:
        rhythm = f"every {as_typed(self.every_seconds)}" if self.every_seconds else "once"
        return [
            f"Job {self.id}: {rhythm}{', if idle' if self.kind == 'heartbeat' else ''}",
            f"  next     {figures.local_time(self.next_at)}",
            f"  session  {self.session_id}",
            *(f"  > {line}" for line in self.prompt.splitlines()),
        ]


def timing(delay: int | None, every: int | None, heartbeat: int | None, once: bool = False) -> Json:
    kinds = given(recurring=every, heartbeat=heartbeat) | ({"once": None} if once else {})
    if len(kinds) > 1:
        raise click.UsageError("A job has one rhythm: --every, --heartbeat, or once.")
    if any(s is not None and s < INTERVAL_SECONDS_MIN for s in (every, heartbeat)):
        raise click.UsageError(f"A job repeats every {as_typed(INTERVAL_SECONDS_MIN)} at most.")
    if any(s is not None and s > DURATION_SECONDS_MAX for s in (delay, every, heartbeat)):
        raise click.UsageError(f"The longest duration is {as_typed(DURATION_SECONDS_MAX)}.")
    fields = given(delay_seconds=delay)
    for kind, seconds in kinds.items():
        fields |= {"kind": kind, "every_seconds": seconds}
    return fields


def _jobs_of(client: Client, session_id: str) -> list[Json]:
    rows = listing(client.link.send, JOBS, session_id=session_id)
    return [decode(row, Valued).value for row in rows]


def _all_jobs(client: Client) -> Iterator[Json]:
    """The API lists jobs only by session."""
    for row in client.sessions(scope="all"):
        try:
            yield from _jobs_of(client, row.id)
        except Refused as refusal:
            if not refusal.code.startswith("session_"):  # deleted meanwhile
                raise


def show(client: Client, screen: Screen, prefix: str | None, as_json: bool) -> None:
    found = (
        _all_jobs(client) if prefix is None else _jobs_of(client, client.resolve_session(prefix))
    )
    values = sorted(found, key=lambda value: decode(value, _Job).next_at)
    if as_json:
        screen.json({"jobs": values})
        return
    for value in values:
        screen.report(*decode(value, _Job).lines())
    if not values:
        screen.note("Nothing is scheduled. `creche schedule add` adds a job.")


def add(client: Client, screen: Screen, target: Target, fields: Json, as_json: bool) -> None:
    defaults = {"kind": "once", "delay_seconds": fields.get("every_seconds")}
    with target.opened(client, screen) as session_id:
        request = Request("POST", JOBS, body=defaults | fields | {"session_id": session_id})
        change = post(client.link, request, f"Look with `creche schedule list -s {session_id}`.")
    if as_json:
        screen.json(change.resource.value)
    else:
        screen.report(*decode(change.resource.value, _Job).lines())


def edit(client: Client, screen: Screen, job_id: str, patch: Json) -> None:
    value = Resource(client.link, below(JOBS, job_id)).edit(lambda _: patch)
    screen.report(*decode(value, _Job).lines())


def remove(client: Client, screen: Screen, job_id: str) -> None:
    job = decode(Resource(client.link, below(JOBS, job_id)).delete(), _Job)
    screen.report(f"Removed job {job.id}: {job.prompt}")
