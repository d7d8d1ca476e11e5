"""`creche status`, `stop` and `dismiss`."""

from functools import partial

import click
from attrs import asdict

from daemon.cli.commands import Command
from daemon.cli.options import TEXT, flag, json_option
from daemon.cli.render.advice import with_way_to_hide
from daemon.cli.render.screen import EXIT_FAILED, Screen
from daemon.client import lifecycle
from daemon.client.api import Client
from daemon.client.decoding import Json, decode
from daemon.client.editing import hide_notice
from daemon.client.errors import ClientError, Mismatch, Unavailable
from daemon.client.link import PAGE_ITEMS_MAX, attach, exchange, pages
from daemon.client.shapes import Notice
from daemon.home import Home, Record

STATUS_SECONDS_MAX = 5.0


@click.command(cls=Command)
@json_option
def status(home: Home, screen: Screen) -> int:
    """Say whether the daemon is running, and what needs you.

    It starts nothing, and exits 0 only if the daemon is ready.

    \b
      creche status
      creche status --json | jq .approvals_waiting
    """
    report = look(home)
    state = report["state"]
    screen.json({"running": state != "stopped"} | report)
    if state == "stopped":
        screen.result(f"The daemon is not running for {home.root}. `creche` starts it.")
    elif not screen.wants_json:
        facts = (name for name in ("pid", "url", "home", "build") if report[name])
        screen.result("The daemon is running." if state == "ready" else f"The daemon is {state}.")
        screen.result("\n".join(f"  {name:<6}{report[name]}" for name in facts))
        if count := report["approvals_waiting"]:
            calls = "1 tool call waits" if count == 1 else f"{count:,} tool calls wait"
            screen.report(f"{calls} for your answer: creche approvals")
        for notice in report["notices"]:
            screen.report(*with_way_to_hide(Notice(**notice)).splitlines())
        if report["problem"]:
            screen.error(report["problem"])
    return 0 if state == "ready" else EXIT_FAILED


def look(home: Home) -> Json:
    report: Json = {"state": "stopped", "home": str(home.root)}
    report |= dict.fromkeys(("pid", "url", "instance_id", "protocol", "build", "problem"))
    report |= {"notices": [], "approvals_waiting": None}
    if not home.is_locked():
        return report
    if (record := home.live_record()) is None:
        holder = home.holder()
        return report | {"state": "starting", "pid": holder and holder.pid}
    report |= {"pid": record.pid, "url": record.url, "instance_id": record.instance_id}
    try:
        server = attach(record, STATUS_SECONDS_MAX)
    except Mismatch as error:
        return report | {"state": "incompatible", "problem": str(error)}
    except ClientError as error:
        state = "unresponsive" if isinstance(error, Unavailable) else "unusable"
        return report | {"state": state, "problem": str(error)}
    if server.state == "ready":
        report["approvals_waiting"] = _count_approvals(record)
    report["notices"] = [asdict(notice) for notice in server.notices]
    return report | {"state": server.state, "protocol": server.protocol, "build": server.build}


def _count_approvals(record: Record) -> int | None:
    send = partial(exchange, record, seconds_max=STATUS_SECONDS_MAX)
    try:
        found = pages(send, "/approvals", limit=PAGE_ITEMS_MAX)
        return sum(len(decode(page.get("items"), list[Json])) for page in found)
    except ClientError:  # the rest of the report is wanted all the more
        return None


@click.command(cls=Command)
def stop(home: Home, screen: Screen) -> None:
    """Stop the daemon.

    Running turns are interrupted, and waiting inputs are kept for the next start.

    \b
      creche stop
    """
    stopped = lifecycle.stop(home)
    screen.result(
        f"Stopped the daemon (pid {stopped.pid})." if stopped else "The daemon is not running."
    )


@click.command(cls=Command)
@click.argument("notice", type=TEXT)
@flag("--undo", "Show it again.")
def dismiss(client: Client, screen: Screen, notice: str, undo: bool) -> None:
    """Hide one of the daemon's notices, in every client.

    \b
      creche dismiss sandbox-unavailable
    """
    hide_notice(client, notice, undo=undo)
    screen.report(f"The notice {notice!r} is {'no longer ' if undo else ''}hidden.")
