"""The writes that pass through the family's loop, but change no membership."""

import sqlite3
from contextlib import closing

import trio

from owners.session.records import configuration
from tests.support.api import new_id


async def visit(session):
    return await session.api.request("PUT", f"{session.path}/visits/{new_id()}", {})


async def test_a_visit_that_waits_for_the_disk_holds_up_no_read(daemon, api, session, home):
    await daemon.restart()  # so that the read must start an actor
    statuses = []

    async def count():
        statuses.append((await visit(session)).status)

    with closing(sqlite3.connect(home / "creche.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(count)
            for _ in range(20):
                await api.get("/sessions")
            await session.read()
            assert statuses == []
            other.execute("ROLLBACK")
    assert statuses == [200]


async def test_a_bug_in_a_visit_fails_that_request_alone(session, monkeypatch, caplog):
    with monkeypatch.context() as patched:
        patched.setattr(configuration, "visit", lambda *_: 1 / 0)
        assert (await visit(session)).code == (500, "internal_error")
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()
    assert (await visit(session)).json["opens"] == 1
