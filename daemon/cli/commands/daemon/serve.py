"""`creche serve`"""

import gc
import sys
from typing import Any

import click

from daemon.cli.options import listening_options
from daemon.home import Home
from daemon.listening import Listening

GC_ALLOCATIONS = 10_000  # at the default of 700, collecting takes a tenth of the daemon's start
# The store's thread must win the GIL back after each call into SQLite. From a busy loop that
# takes one switch interval, 5 ms by default, and a commit makes dozens of calls.
THREAD_SWITCH_SECONDS = 0.0002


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
    # Imported here, so that those settings cover it, and `--help` is quick.
    from daemon import installation, process
    from daemon.http.guards import Access
    from daemon.supervisor import Options

    installation.hold()
    wanted = Listening(**options)
    access = Access(frozenset(wanted.public_hosts), frozenset(wanted.origins))
    settled = Options(Home.from_environment(), wanted.port, access, host=wanted.host)
    sys.exit(process.serve(settled, is_service=as_service))
