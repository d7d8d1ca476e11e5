"""Measure how long the web page takes to open a long conversation, in Chromium."""

import statistics
from collections.abc import Iterator
from contextlib import closing, contextmanager

from playwright.sync_api import Browser, Page, sync_playwright
from uuid_utils import uuid7

from benchmark import seeding
from benchmark.creche import Creche
from benchmark.plan import Plan
from store import database
from store.tables import conversation
from store.tables.conversation import Call, Detail, Entry

ENTRIES = 5000
OPENINGS = 5
# Even with no head, Chromium would draw each window's toolbar in processes of its own.
FLAGS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,PreloadTopChromeWebUI",
]
ANSWER = """\
The **parser** dropped the last field, in `split_row`. I changed two things:

- The loop now reads to the end of the line.
- An empty field is kept.

```python
def split_row(line: str) -> list[str]:
    return [field.strip() for field in line.split(",")]
```

That was step {number}."""
# The time at which a frame has been drawn that shows the text, as rendered Markdown. The clock is
# the page's, so that Playwright's own delays are left out.
WATCH = """
window.whenShown = () => new Promise((resolve) => {
  const look = () => {
    const last = [...document.querySelectorAll(".prose > p:not(.plain)")].at(-1);
    const isShown = last?.textContent === %r && last.getBoundingClientRect().bottom < innerHeight;
    if (isShown) setTimeout(() => resolve(performance.now()));
    else requestAnimationFrame(look);
  };
  look();
});
"""
CLICK = """async (link) => {
  const start = performance.now();
  link.click();
  return (await whenShown()) - start;
}"""


def _store_conversation(daemon: Creche, entries: int) -> tuple[str, str]:
    """Gives its ID, and its last words."""
    session = seeding.new_session(daemon, 0)
    with closing(database.open_writer(daemon.home / "creche.db")) as db:
        db.execute("BEGIN")
        conversation.add_session(db, session)
        for number in range(entries // 4):
            call = Call("shell", f"call_{number}", str(uuid7()))
            for entry in (
                Entry("user", f"Mend failure {number}."),
                Entry("tool_call", '{"command": "pytest -q"}', Detail(call=call)),
                Entry("tool_result", "tests/test_rows.py ....\n" * 40, Detail(call, "ok")),
                Entry("assistant", ANSWER.format(number=number)),
            ):
                conversation.append(db, session.id, None, [entry], number)
        db.execute("COMMIT")
    return session.id, f"That was step {number}."


@contextmanager
def _signed_in(browser: Browser, daemon: Creche, script: str, fragment: str = "") -> Iterator[Page]:
    with closing(browser.new_context()) as context:
        page = context.new_page()
        page.add_init_script(script)
        ticket = daemon.api.call("POST", "/web/tickets")["ticket"]
        page.goto(f"http://{daemon.api.address}/#ticket={ticket}{fragment}")
        yield page


def measure(plan: Plan, chromium: str) -> tuple[float, float]:
    """Median seconds until the last answer is on the screen: by a click, and by a link."""
    daemon, by_click, by_link = plan.new(Creche), [], []
    session_id, last_words = _store_conversation(daemon, plan.size(ENTRIES))
    watch = WATCH % last_words
    with daemon.running(), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        for _ in range(plan.size(OPENINGS)):
            with _signed_in(browser, daemon, watch) as page:
                by_click.append(page.locator("a.session").evaluate(CLICK))
            script = f"{watch} window.shown = whenShown();"
            with _signed_in(browser, daemon, script, f"&session={session_id}") as page:
                by_link.append(page.wait_for_function("window.shown").json_value())
    return statistics.median(by_click) / 1000, statistics.median(by_link) / 1000
