"""Declares the commands that run, stop and look at the daemon."""

import gc
import sys
from typing import Any

import click

from daemon.cli import service
from daemon.cli.declaring import TEXT, json_option, perform, perform_with_daemon
from daemon.cli.listening import listening_options
from daemon.home import Home
from daemon.listening import Listening

GC_ALLOCATIONS = 10_000  # at the default of 700, collecting takes a tenth of the daemon's start
# The store's thread must win the GIL back after each call into SQLite. From a busy loop that
# takes one switch interval, 5 ms by default, and a commit makes dozens of calls.
THREAD_SWITCH_SECONDS = 0.0002


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether the daemon is running, and what needs you.

    It starts nothing, and exits 0 only if the daemon is ready.

    \b
      creche status
      creche status --json | jq .approvals_waiting
    """
    from daemon.cli import control

    perform(lambda home, screen: control.status(home, screen, as_json=as_json))


@click.command()
def stop() -> None:
    """Stop the daemon.

    Running turns are interrupted, and waiting inputs are kept for the next start.

    \b
      creche stop
    """
    from daemon.cli import control

    perform(control.stop)


@click.command()
@listening_options
@click.option("--as-service", is_flag=True, hidden=True)
def serve(as_service: bool, **options: Any) -> None:
    """Run the daemon in the foreground.

    Other commands start it when they need it, and `creche service install` keeps it running.

    \b
      creche serve --port 7420
      creche serve --port 7420 --public-host creche.example.com
    """
    gc.set_threshold(GC_ALLOCATIONS)
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    # Imported here, so that the other commands never pay for the server.
    from daemon import installation, process
    from daemon.http.guards import Access
    from daemon.supervisor import Options

    installation.hold()
    wanted = Listening(**options)
    access = Access(frozenset(wanted.public_hosts), frozenset(wanted.origins))
    settled = Options(Home.from_environment(), wanted.port, access, host=wanted.host)
    sys.exit(process.serve(settled, is_service=as_service))


@click.command()
@click.argument("notice", type=TEXT)
@click.option("--undo", is_flag=True, help="Show it again.")
def dismiss(notice: str, undo: bool) -> None:
    """Hide one of the daemon's notices, in every client.

    \b
      creche dismiss sandbox-unavailable
    """
    from daemon.cli import notices

    perform_with_daemon(lambda client, screen: notices.dismiss(client, screen, notice, undo=undo))


COMMANDS = [status, dismiss, stop, serve, service.group]
