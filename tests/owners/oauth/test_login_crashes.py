"""The daemon is killed in mid-login, and what the ID then reads is true."""

import sqlite3
from contextlib import closing, suppress

import pytest

from owners.oauth import handle
from tests.owners.oauth.test_login import MINUTE_MS, callback_port, is_listening
from tests.support.api import new_id
from tests.support.crashes import check_integrity, named
from tests.support.http import LOST
from tests.support.issuer import Issuer, Login, browse


@pytest.fixture
async def issuer(nursery):
    return await nursery.start(Issuer().serve)


def stored(home):
    with closing(sqlite3.connect(home / "creche.db")) as db:
        return db.execute("SELECT id FROM logins").fetchall()


async def assert_restarted(login, issuer):
    paths, again = list(issuer.paths), await login.put()
    assert (again.status, again.json["state"], again.json["url"]) == (200, "failed", None)
    assert again.json["failure"]["code"] == "daemon_restarted"
    assert (await login.get()).json == again.json and issuer.paths == paths


async def test_killed_while_waiting_for_the_browser(spawned, daemon, issuer):
    login = Login(await spawned.start(), issuer.values)
    url = (await login.begin())["url"]
    await spawned.kill()
    login.api = await daemon.start()
    await assert_restarted(login, issuer)
    assert not await is_listening(callback_port(url))


@pytest.mark.parametrize(
    ("point", "state"),
    [
        ("login.admit.before", None),
        ("login.admit.after", "failed"),
        ("settings.decide.before", "failed"),
        ("settings.decide.after", "complete"),
        ("login.end.before", "complete"),
        ("login.end.after", "complete"),
    ],
)
async def test_killed_at_any_commit_of_a_login(spawned, daemon, issuer, home, point, state):
    login = Login(await spawned.start(CRECHE_CRASH_AT=point), issuer.values)
    with suppress(*LOST):
        await browse(issuer.approve((await login.begin())["url"]))
    assert await spawned.wait() == -9
    assert bool(issuer.paths) != point.startswith("login.admit")
    api = login.api = await daemon.start()
    accounts = (await api.get("/auth"))["accounts"]
    assert len(accounts) == (state == "complete")
    if state is None:
        assert (await login.put()).status == 201
    elif state == "failed":
        await assert_restarted(login, issuer)
    else:
        again = await login.put()
        assert (again.status, again.json["state"], again.json["accounts"]) == (200, state, accounts)
    check_integrity(home)


@pytest.mark.parametrize("point", named("login.recover"))
async def test_killed_while_recovering(spawned, daemon, api, issuer, point):
    await (login := Login(api, issuer.values)).begin()
    await daemon.stop()
    assert await spawned.start(CRECHE_CRASH_AT=point) is None
    assert await spawned.wait() == -9
    login.api = await daemon.start()
    await assert_restarted(login, issuer)


@pytest.mark.parametrize("point", named("login.forget"))
async def test_killed_while_forgetting(spawned, daemon, api, issuer, home, point):
    daemon.clock.offset_ms = -20 * MINUTE_MS
    login = Login(api, issuer.values, id=new_id(daemon.clock()))
    await login.begin()
    await login.cancel()
    await daemon.stop()
    await spawned.start(CRECHE_CRASH_AT=point)
    assert await spawned.wait() == -9
    daemon.clock.offset_ms = 0
    login.api = await daemon.start()
    assert (await login.put()).status == 410 and stored(home) == []


async def test_a_login_expires_and_is_forgotten_with_no_request(
    daemon, api, issuer, home, hold, monkeypatch
):
    monkeypatch.setattr(handle, "TICK_SECONDS", 0.01)
    url = (await Login(api, issuer.values).begin())["url"]
    ending, forgetting = hold("login.end"), hold("login.forget")
    daemon.clock.offset_ms = 10 * MINUTE_MS
    await ending.reached()
    assert not await is_listening(callback_port(url))
    daemon.clock.offset_ms = 26 * MINUTE_MS
    ending.release()
    await forgetting.reached()
    assert len(stored(home)) == 1
    forgetting.release()
    await api.request("GET", f"/auth/logins/{new_id()}")  # which waits its turn behind that
    assert stored(home) == []
