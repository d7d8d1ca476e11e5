"""Tickets, browsers' credentials, and rotating the token."""

import os
import socket
import sys

import pytest
import trio

from daemon.http.guards import Access
from tests.support.api import Api

MINUTE_MS = 60_000
NOBODY = 65534


def bearing(secret):
    return {"Authorization": f"Bearer {secret}"}


async def new_ticket(api):
    return (await api.request("POST", "/web/tickets")).json["ticket"]


async def redeem(api, ticket):
    return await api.request("POST", "/web/credentials", headers=bearing(ticket))


async def sign_in(api):
    return bearing((await redeem(api, await new_ticket(api))).json["credential"])


async def status_with(api, headers):
    return (await api.request("GET", "/server", headers=headers)).status


async def test_a_ticket_is_good_for_one_credential_and_nothing_else(api):
    ticket = await new_ticket(api)
    assert await status_with(api, bearing(ticket)) == 401
    first = await redeem(api, ticket)
    assert api.record["token"].encode() not in first.body and "set-cookie" not in first.headers
    assert await status_with(api, bearing(first.json["credential"])) == 200
    for refused in (ticket, first.json["credential"], api.record["token"]):
        assert (await redeem(api, refused)).code == (401, "unauthorized")


async def status_for_user(user, api, request, secret):
    """A socket belongs to whoever made it."""
    os.seteuid(user)
    try:
        stream = trio.SocketStream(trio.socket.socket(socket.AF_INET))
    finally:
        os.seteuid(0)
    async with stream:
        await stream.socket.connect(("127.0.0.1", port := int(api.record["url"].split(":")[2])))
        head = f"{request} HTTP/1.1\r\nHost: localhost:{port}\r\nAuthorization: Bearer {secret}"
        await stream.send_all(f"{head}\r\n\r\n".encode())
        return int((await stream.receive_some()).split()[1])


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root, on Linux")
async def test_the_link_that_a_browser_is_started_with_is_no_use_to_another_user(
    creche, api, tmp_path
):
    os.mkfifo(noted := tmp_path / "arguments")
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\nprintf %s "$1" >{noted}\n')
    browser.chmod(0o755)
    run = await creche("web", BROWSER=str(browser), DISPLAY=":none")
    seen = (await trio.Path(noted).read_text()).partition("ticket=")[2]
    assert await status_for_user(NOBODY, api, "POST /web/credentials", seen) == 401
    credential = (await redeem(api, seen)).json["credential"]
    assert await status_for_user(0, api, "GET /server", credential) == 200
    for stolen in (credential, credential.removeprefix("same-user-")):
        assert await status_for_user(NOBODY, api, "GET /server", stolen) == 401
    printed = run.out.strip().partition("ticket=")[2]  # which may go through a tunnel or a proxy
    assert await status_for_user(NOBODY, api, "POST /web/credentials", printed) == 201


async def test_a_ticket_lasts_two_minutes(daemon, api):
    ticket = await new_ticket(api)
    daemon.clock.offset_ms += 2 * MINUTE_MS
    assert (await redeem(api, ticket)).status == 401


async def test_a_credential_outlives_a_restart_but_not_thirty_days(daemon, api):
    browser = await sign_in(api)
    await daemon.restart()
    assert await status_with(api, browser) == 200
    daemon.clock.offset_ms += 30 * 24 * 60 * MINUTE_MS
    assert await status_with(api, browser) == 401


@pytest.mark.parametrize("path", ["/web/tickets", "/server/token"])
async def test_a_browser_cannot_renew_its_own_access(api, path):
    response = await api.request("POST", path, headers=await sign_in(api))
    assert response.code == (403, "token_required")


async def test_rotating_the_token_ends_all_that_came_from_the_old_one(daemon, api, home):
    browser, ticket = await sign_in(api), await new_ticket(api)
    assert (await api.request("POST", "/server/token")).status == 204
    assert (await redeem(api, ticket)).status == 401
    for _ in range(2):
        assert [await status_with(api, each) for each in (browser, {})] == [401, 401]
        assert await status_with(Api(home), {}) == 200
        await daemon.restart()


async def test_a_stream_under_the_old_token_hears_nothing_more(api, session, home):
    async with session.watch() as watch:
        await api.request("POST", "/server/token")
        api.headers = Api(home).headers
        await session.send("secret")
        assert await watch.stream.batch() is None


async def test_the_new_token_is_kept_from_transcripts_too(api, session, model, home, workspace):
    await api.request("POST", "/server/token")
    api.headers, token = Api(home).headers, Api(home).record["token"]
    (workspace / "copy").write_text(f"is {token}")
    await session.send("go")
    await (await model.asked()).call(("read", {"path": "copy"}))
    (result,) = (await model.asked()).said("tool")
    assert "is " in result and token not in result


async def test_only_the_daemons_own_page_needs_no_listing(daemon):
    api = await daemon.start(access=Access(frozenset({"my.example"})))
    own = f"127.0.0.1:{api.port}"
    for host, origin, status in [
        (own, f"http://{own}", 200),
        (own, f"https://{own}", 403),
        (own, "http://127.0.0.1:1", 403),
        ("my.example", "https://my.example", 200),
        ("other.example", "http://other.example", 403),
    ]:
        assert await status_with(api, {"Host": host, "Origin": origin}) == status
