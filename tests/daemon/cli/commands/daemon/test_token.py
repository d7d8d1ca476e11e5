"""`creche token`"""

import pytest
import trio

from daemon.client import link
from daemon.client.errors import Refused
from daemon.client.link import Request
from daemon.home import Home
from tests.support.api import Api


async def test_the_token_is_replaced_with_no_daemon_and_the_port_is_kept(creche, daemon, home):
    assert "no token yet" in (await creche("token", "--rotate")).err
    old = await daemon.start()
    await daemon.stop()
    rotated = await creche("token", "--rotate")
    token = (await creche("token")).out.strip()
    assert rotated.status == 0 and token not in rotated.out + rotated.err
    assert (home / "daemon.json").stat().st_mode & 0o777 == 0o600 and not creche.home.is_locked()
    assert (await daemon.start()).record["token"] == token
    assert (await old.request("GET", "/server")).status == 401
    assert (await Api(home).request("GET", "/server")).status == 200


async def test_a_request_that_a_rotation_overtakes_is_sent_again(api, home, monkeypatch):
    monkeypatch.setattr(link, "FIRST_RETRY_SECONDS", 0.001)
    way, stale = link.Link(Home(home)), Home(home).live_record()
    await api.request("POST", "/server/token")
    real, records = way.resolve, [stale]
    monkeypatch.setattr(way, "resolve", lambda backoff: records.pop() if records else real(backoff))
    ticket = Request("POST", "/web/tickets")
    assert "ticket" in (await trio.to_thread.run_sync(way.send, ticket)).body
    records += [stale] * 10
    with pytest.raises(Refused, match="refused the token"):
        await trio.to_thread.run_sync(way.send, ticket)
