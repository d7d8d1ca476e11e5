"""What a person waits for in the terminal and in the page."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

from installing import say
from processes import CRECHE

from benchmark import seeding
from benchmark.creche import Creche
from benchmark.plan import Plan, Row, Table, at_most

STORED_SESSIONS = 10_000
COMMANDS = 7
CHROMIUMS = ("chromium", "chromium-browser", "google-chrome")


def _pages(daemon: Creche) -> Iterator[float]:
    """Milliseconds for each page of 200, through all that is stored."""
    query = "/sessions?limit=200"
    while query:
        began = time.perf_counter()
        page = daemon.api.call("GET", query)
        yield (time.perf_counter() - began) * 1e3
        if any(row["cursor"] for row in page["items"]):
            sys.exit("Listing started an actor.")
        query = page["next"] and f"/sessions?limit=200&next={page['next']}"


def _sessions_command(daemon: Creche) -> float:
    began = time.perf_counter()
    listed = subprocess.run([*CRECHE, "sessions"], env=daemon.variables, capture_output=True)
    seconds = time.perf_counter() - began
    if listed.returncode or b" idle " not in listed.stdout:
        sys.exit(f"`creche sessions` did not list a page:\n{listed.stderr.decode()}")
    return seconds


def _in_browser(plan: Plan) -> Iterator[Row]:
    if chromium := next(filter(None, map(shutil.which, CHROMIUMS)), None):
        from benchmark import page

        by_click, by_link = page.measure(plan, chromium)
        yield at_most("Open by a click", by_click, 1, "s")
        yield at_most("Open by a link", by_link, 1, "s")
    else:
        say("there is no Chromium on the PATH, so the page is not measured")


def measure(plan: Plan) -> Table:
    seeding.store_sessions(daemon := plan.new(Creche), plan.size(STORED_SESSIONS), 0)
    with daemon.running():
        pages = [*_pages(daemon), *_pages(daemon)]  # the second would see any actor
        commands = [_sessions_command(daemon) for _ in range(plan.size(COMMANDS))]
    rows = [
        at_most("List a page of 200", median(pages), 30, "ms"),
        at_most("`creche sessions`", median(commands), 0.3, "s"),
        *_in_browser(plan),
    ]
    return Table(["Measure", "Median"], rows)
