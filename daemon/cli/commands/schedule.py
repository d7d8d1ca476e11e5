"""`creche schedule`"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click
from attrs import frozen

from daemon.cli.commands import Group
from daemon.cli.opening import Target, target_options
from daemon.cli.options import (
    DURATION,
    FILLED,
    SESSION,
    as_typed,
    flag,
    json_option,
    option,
    together,
)
from daemon.cli.policy import policy_options
from daemon.cli.render import wording
from daemon.cli.render.screen import Screen
from daemon.client.api import Client
from daemon.client.decoding import Json, decode, given
from daemon.client.editing import Resource, Valued, post, value_of
from daemon.client.errors import Refused
from daemon.client.link import Request, below

JOBS = "/extensions/schedule/jobs"
INTERVAL_SECONDS_MIN = 60
DURATION_SECONDS_MAX = 365 * 86400

_job = click.argument("job_id", type=FILLED, metavar="ID")
_timing = together(
    option("--in delay", "DURATION", "Until its next time.", DURATION),
    option("--every", "DURATION", "Repeat, behind any other work.", DURATION),
    option("--heartbeat", "DURATION", "Repeat, but skip a busy session.", DURATION),
)


@click.group(cls=Group)
def schedule() -> None:
    """Send a session a prompt later, or again and again.

    A duration is such as 90s, 10m, 1h30m or 7d.

    \b
      creche schedule add --every 1d --budget-usd 10 "Update the dependencies."
      creche schedule list
    """


@schedule.command("list")
@option("-s --session", "SESSION", "Only this session's.", SESSION)
@json_option
def list_(client: Client, screen: Screen, session: str | None) -> None:
    """List the jobs, the next one first.

    \b
      creche schedule list -s 019b2f6e-41
    """
    session_id = None if session is None else client.resolve_session(session)
    found = _jobs_of(client, session_id) if session_id else _all_jobs(client)
    values = sorted(found, key=lambda value: decode(value, _Job).next_at)
    screen.json({"jobs": values})
    blocks = [decode(value, _Job).lines() for value in values]
    screen.records(blocks, "Nothing is scheduled. `creche schedule add` adds a job.")


@schedule.command()
@click.argument("prompt", type=FILLED)
@_timing
@target_options
@policy_options
@json_option
def add(client: Client, screen: Screen, prompt: str, **options: Any) -> None:
    """Schedule a prompt, for a new session in this folder or with -s for an old one.

    A job that repeats first runs after one interval, unless --in says when.

    \b
      creche schedule add --in 2h -s 019b2f6e-41 "See whether the deploy went well."
      creche schedule add --every 1d --in 0 --ask --budget-usd 10 "Update the dependencies."
      creche schedule add --heartbeat 30m "Do the next open work item, if there is one."
    """
    if not (fields := _when(*map(options.pop, ("delay", "every", "heartbeat")))):
        raise click.UsageError("Say when: --in, --every or --heartbeat.")
    defaults = {"kind": "once", "delay_seconds": fields.get("every_seconds"), "prompt": prompt}
    with Target(**options).opened(client, screen) as session_id:
        request = Request("POST", JOBS, body=defaults | fields | {"session_id": session_id})
        change = post(client.link, request, f"Look with `creche schedule list -s {session_id}`.")
    screen.json(value := value_of(change))
    screen.report(*decode(value, _Job).lines())


@schedule.command()
@_job
@option("--prompt", "TEXT", kind=FILLED)
@_timing
@flag("--once", "Stop after its next time.")
def edit(client: Client, screen: Screen, job_id: str, prompt: str | None, **when: Any) -> None:
    """Change a job. Only --in moves its next time.

    \b
      creche schedule edit 4 --every 12h --in 10m
    """
    if not (patch := _when(**when) | given(prompt=prompt)):
        raise click.UsageError("Say what to change: --prompt, --in, --every, --heartbeat, --once.")
    value = Resource(client.link, below(JOBS, job_id)).edit(lambda _: patch)
    screen.report(*decode(value, _Job).lines())


@schedule.command()
@_job
def remove(client: Client, screen: Screen, job_id: str) -> None:
    """Delete a job. A prompt that it has already queued still runs.

    \b
      creche schedule remove 4
    """
    job = decode(Resource(client.link, below(JOBS, job_id)).delete(), _Job)
    screen.report(f"Removed job {job.id}: {job.prompt}")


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
            f"  next     {wording.local_time(self.next_at)}",
            f"  session  {self.session_id}",
            *(f"  > {line}" for line in self.prompt.splitlines()),
        ]


def _when(delay: int | None, every: int | None, heartbeat: int | None, once: bool = False) -> Json:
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
    rows = client.link.listing(JOBS, session_id=session_id)
    return [decode(row, Valued).value for row in rows]


def _all_jobs(client: Client) -> Iterator[Json]:
    """The API lists jobs only by session."""
    for row in client.sessions(scope="all"):
        try:
            yield from _jobs_of(client, row.id)
        except Refused as refusal:
            if not refusal.code.startswith("session_"):  # deleted meanwhile
                raise
