"""`creche status` and `creche stop`."""

from functools import partial

from attrs import asdict

from daemon.cli import notices
from daemon.cli.screen import EXIT_FAILED, Screen
from daemon.client import approvals, lifecycle
from daemon.client.decoding import Json
from daemon.client.errors import ClientError, Mismatch, Unavailable
from daemon.client.link import attach
from daemon.client.paging import listing
from daemon.client.shapes import Notice
from daemon.client.transport import exchange
from daemon.home import Home, Record

STATUS_SECONDS_MAX = 5.0


def _look(home: Home) -> Json:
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
    if server.state == "ready" and server.capabilities.get("approvals"):
        report["approvals_waiting"] = _count_approvals(record)
    report["notices"] = [asdict(notice) for notice in server.notices]
    return report | {"state": server.state, "protocol": server.protocol, "build": server.build}


def _count_approvals(record: Record) -> int | None:
    send = partial(exchange, record, seconds_max=STATUS_SECONDS_MAX)
    try:
        return sum(1 for _ in listing(send, approvals.PATH))
    except ClientError:  # the rest of the report is wanted all the more
        return None


def status(home: Home, screen: Screen, *, as_json: bool) -> int:
    report = _look(home)
    state = report["state"]
    if as_json:
        screen.json({"running": state != "stopped"} | report)
    elif state == "stopped":
        screen.result(f"The daemon is not running for {home.root}. `creche` starts it.")
    else:
        facts = (name for name in ("pid", "url", "home", "build") if report[name])
        screen.result("The daemon is running." if state == "ready" else f"The daemon is {state}.")
        screen.result("\n".join(f"  {name:<6}{report[name]}" for name in facts))
        if count := report["approvals_waiting"]:
            calls = "1 tool call waits" if count == 1 else f"{count:,} tool calls wait"
            screen.report(f"{calls} for your answer: creche approvals")
        for notice in report["notices"]:
            screen.report(*notices.worded(Notice(**notice)).splitlines())
        if report["problem"]:
            screen.error(report["problem"])
    return 0 if state == "ready" else EXIT_FAILED


def stop(home: Home, screen: Screen) -> int:
    stopped = lifecycle.stop(home)
    screen.result(
        f"Stopped the daemon (pid {stopped.pid})." if stopped else "The daemon is not running."
    )
    return 0
