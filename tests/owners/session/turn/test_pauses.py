"""Every kind of wait is stored in one way, and only some kinds outlive the daemon."""

import json
import sqlite3
from contextlib import closing

import pytest


def stored_pauses(home):
    with closing(sqlite3.connect(f"file:{home}/creche.db?mode=ro", uri=True)) as db:
        rows = db.execute("SELECT pause FROM turns WHERE state = 'running' AND pause NOT NULL")
        return [json.loads(pause)["kind"] for (pause,) in rows]


@pytest.mark.parametrize(
    ("seconds", "kind", "after_a_crash"),
    [(100, "retry", "abandoned"), (3600, "usage_limit", "running")],
)
async def test_a_crash_ends_a_short_wait_and_keeps_a_long_one(
    daemon, session, model, home, seconds, kind, after_a_crash
):
    input_id = await session.send("go")
    await (await model.asked()).refuse(429, "Slow down.", {"retry-after": str(seconds)})
    await session.until(lambda read: read["status"]["blocking_reason"])
    assert stored_pauses(home) == [kind]
    api = await daemon.crash()
    assert (await api.get(f"{session.path}/inputs/{input_id}"))["turn"]["state"] == after_a_crash


async def test_a_retry_leaves_no_pause_behind(session, model, home, quick_retries):
    await session.send("go")
    await (await model.asked()).refuse(503, "Down.")
    await model.asked()
    assert stored_pauses(home) == []
