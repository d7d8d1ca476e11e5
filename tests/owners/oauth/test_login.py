"""Logging in, against a strict issuer."""

import json
import socket
import stat
from urllib.parse import urlsplit

import pytest
import trio

from owners.oauth import grants, handle
from owners.settings.files import SettingsFiles
from store.database import StorageError
from tests.support.api import new_id
from tests.support.http import connect
from tests.support.issuer import (
    DEVICE_GRANT,
    MARK,
    Issuer,
    Login,
    OpenRouter,
    browse,
    log_in,
    query_of,
)
from tests.support.races import Later

MINUTE_MS = 60 * 1000


@pytest.fixture
async def issuer(nursery):
    return await nursery.start(Issuer().serve)


@pytest.fixture
async def openrouter(nursery):
    return await nursery.start(OpenRouter().serve)


def saved(home):
    return json.loads((home / "creds.json").read_text())["accounts"]


def callback_port(url):
    return urlsplit(query_of(url)["redirect_uri"]).port


async def is_listening(port):
    try:
        (await connect(port)).close()
    except OSError:
        return False
    return True


async def test_a_browser_login_saves_an_account_and_closes_its_listener(api, issuer, home):
    assert (await api.get("/server"))["capabilities"]["provider_auth"] == 1
    login = Login(api, issuer.values | {"audience": "gateway", "scope": ""})
    first = await login.put()
    assert (first.status, first.headers["location"]) == (201, login.path)
    url = first.json["url"]
    assert query_of(url)["scope"] == "openid email offline_access"
    assert query_of(url)["audience"] == "gateway"
    assert (await browse(issuer.approve(url))).status == 200
    ended = await login.ended()
    (account,) = ended["accounts"]
    assert (ended["state"], ended["url"], account["label"]) == ("complete", None, "ada@x.test")
    assert account["id"].startswith("oauth-")
    assert (await api.get("/auth"))["accounts"] == [account]
    assert saved(home)[account["id"]]["access_token"] == issuer.token
    assert not await is_listening(callback_port(url))


async def test_the_same_request_finds_the_same_flow_and_another_conflicts(daemon, api, issuer):
    issuer.secret = "hunter2"
    login = Login(api, issuer.values)
    first, again = await login.put(), await login.put()
    assert (again.status, again.json) == (200, first.json)
    assert again.headers["etag"] == first.headers["etag"]
    assert len(issuer.paths) == 1
    other = Login(api, issuer.values | {"client_secret": "hunter3"}, id=login.id)
    assert (await other.put()).code == (409, "login_conflict")
    await daemon.restart()
    assert (await other.put()).code == (409, "login_conflict")
    assert (await login.put()).status == 200


async def test_a_logins_fingerprint_cannot_be_recomputed_without_the_daemons_key(
    daemon, api, issuer, home
):
    login = Login(api, issuer.values)
    await login.begin()
    await daemon.restart()
    assert (await login.put()).status == 200
    assert stat.S_IMODE((home / "daemon.key").stat().st_mode) == 0o600
    await daemon.stop()
    (home / "daemon.key").unlink()
    login.api = await daemon.start()
    assert (await login.put()).code == (409, "login_conflict")


async def test_a_stray_request_does_not_end_the_flow(api, issuer):
    login = Login(api, issuer.values)
    url = (await login.begin())["url"]
    back, port = issuer.approve(url), callback_port(url)
    with await connect(port) as garbled, await connect(port):  # the second says nothing
        await garbled.stream.send_all(b"\x16\x03\x01 not HTTP\r\n\r\n")
        await garbled.wait_closed()
        assert (await browse(f"http://127.0.0.1:{port}/favicon.ico")).status == 404
        for query in ("code=x&state=old", "code=x", "error=access_denied&state=%C3%A9", ""):
            assert (await browse(f"http://127.0.0.1:{port}/callback?{query}")).status == 400
        assert (await login.get()).json["state"] == "waiting" and issuer.grants == []
        await browse(back)
        assert (await login.ended())["state"] == "complete"


@pytest.mark.parametrize("flow", ["browser", "manual"])
@pytest.mark.parametrize(
    "pasted",
    [lambda back: f' "{back[:40]}\n{back[40:]}"\r\n', lambda back: query_of(back)["code"]],
    ids=["address", "code"],
)
async def test_a_callback_may_be_pasted(api, issuer, flow, pasted):
    login = Login(api, issuer.values, flow)
    back = issuer.approve((await login.begin())["url"])
    assert (await login.paste(pasted(back))).json["state"] == "complete"
    assert (await login.paste(pasted(back))).code == (409, "login_not_waiting")
    assert issuer.grants == ["authorization_code"]


async def test_a_paste_that_is_stale_or_not_this_logins_is_refused(api, issuer):
    login, other = Login(api, issuer.values, "manual"), Login(api, issuer.values, "manual")
    url = (await login.begin())["url"]
    back, foreign = issuer.approve(url), issuer.approve((await other.begin())["url"])
    assert (await api.request("PATCH", login.path, {"response": back})).status == 428
    assert (await login.paste(back, '"old"')).status == 412
    for text in (foreign, url, "two words", "http://[?code=x"):
        refused = await login.paste(text)
        assert refused.code == (400, "invalid_request") and MARK not in refused.json["detail"]
    assert (await login.paste(back)).json["state"] == "complete"


async def test_another_logins_code_fails_the_proof_of_possession(api, issuer):
    login, other = Login(api, issuer.values, "manual"), Login(api, issuer.values, "manual")
    await login.begin()
    code = query_of(issuer.approve((await other.begin())["url"]))["code"]
    ended = (await login.paste(code)).json
    assert ended["state"] == "failed" and "invalid_grant" in ended["failure"]["detail"]


async def test_a_denial_or_an_answer_from_another_issuer_fails_the_login(api, issuer):
    for query, code in (
        ("error=access_denied", "access_denied"),
        ("code=x&iss=https://other.test", "issuer_invalid"),
    ):
        login = Login(api, issuer.values)
        asked = query_of((await login.begin())["url"])
        await browse(f"{asked['redirect_uri']}?{query}&state={asked['state']}")
        assert (await login.ended())["failure"]["code"] == code
    assert issuer.grants == []


async def test_a_taken_port_is_named_and_a_paste_still_works(api, issuer):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        login = Login(api, issuer.values | {"callback_port": port})
        waiting = await login.begin()
    assert all(word in waiting["instructions"] for word in (f"port {port}", "paste", "device"))
    assert callback_port(waiting["url"]) == port
    assert (await login.paste(issuer.approve(waiting["url"]))).json["state"] == "complete"
    assert (await log_in(api, issuer, callback_port=port))["state"] == "complete"


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
async def test_a_client_secret_goes_the_way_that_the_issuer_takes(api, issuer, method):
    issuer.secret, issuer.device_user = "p:ss+wörd &%", "ada"
    issuer.metadata["token_endpoint_auth_methods_supported"] = [method]
    assert (await log_in(api, issuer))["state"] == "complete"
    await (login := Login(api, issuer.values, "device")).begin()
    assert (await login.ended())["state"] == "complete"


async def test_a_device_login_polls_and_slows_down_when_told(api, issuer, monkeypatch):
    waits, sleep = [], trio.sleep

    class Hasty:
        async def sleep(seconds):
            waits.append(seconds)
            await sleep(0)

    monkeypatch.setattr(grants, "trio", Hasty)
    issuer.device["interval"], issuer.device_answers = 2, ["authorization_pending", "slow_down"]
    reached, release = issuer.hold("/token")
    login = Login(api, issuer.values, "device")
    waiting = await login.begin()
    assert waiting["url"] == f"{issuer.url}/activate"
    assert waiting["instructions"].endswith("WDJB-MJHT")
    assert (await login.paste("code")).code == (409, "login_not_waiting")
    await reached.wait()
    issuer.once("/token", 503)
    issuer.device_user = "ada"
    release.set()
    assert (await login.ended())["state"] == "complete"
    assert issuer.grants == [DEVICE_GRANT] * 3 and waits == [2, 2, 4, 9]


@pytest.mark.parametrize(
    ("error", "state"), [("access_denied", "failed"), ("expired_token", "expired")]
)
async def test_a_device_login_ends_when_the_issuer_says(api, issuer, error, state):
    issuer.device_answers = [error]
    await (login := Login(api, issuer.values, "device")).begin()
    assert (await login.ended())["state"] == state


@pytest.mark.parametrize(("flow", "minutes"), [("browser", 10), ("device", 5)])
async def test_a_login_expires_at_its_deadline(daemon, api, issuer, flow, minutes):
    await (login := Login(api, issuer.values, flow)).begin()
    daemon.clock.offset_ms = (minutes - 1) * MINUTE_MS
    assert (await login.get()).json["state"] == "waiting"
    daemon.clock.offset_ms = minutes * MINUTE_MS
    assert (await login.get()).json["state"] == "expired"


async def test_cancelling_is_idempotent_and_closes_the_listener(daemon, api, issuer):
    login = Login(api, issuer.values)
    assert (await login.cancel()).code == (404, "login_not_found")
    url = (await login.begin())["url"]
    for _ in range(2):
        response = await login.cancel()
        assert (response.status, response.headers.get("content-length", "0")) == (204, "0")
    assert not await is_listening(callback_port(url))
    await daemon.crash()
    assert (await login.put()).json["state"] == "cancelled"


async def test_a_cancel_during_the_exchange_saves_nothing(api, issuer):
    reached, release = issuer.hold("/token")
    login = Login(api, issuer.values)
    await browse(issuer.approve((await login.begin())["url"]))
    await reached.wait()
    assert (await login.get()).json["state"] == "exchanging"
    assert (await login.cancel()).status == 204
    release.set()
    assert (await login.get()).json["state"] == "cancelled"
    assert (await api.get("/auth"))["accounts"] == []


async def test_a_cancel_after_the_save_leaves_the_login_complete(nursery, api, issuer, monkeypatch):
    login, real = Login(api, issuer.values), SettingsFiles.save
    saving, cancelled, stop = trio.Event(), trio.Event(), handle.Flow.stop

    def save(*arguments):
        trio.from_thread.run_sync(saving.set)
        trio.from_thread.run(cancelled.wait)
        real(*arguments)

    monkeypatch.setattr(SettingsFiles, "save", save)
    monkeypatch.setattr(handle.Flow, "stop", lambda *args: (stop(*args), cancelled.set()))
    await browse(issuer.approve((await login.begin())["url"]))
    await saving.wait()
    assert (await login.cancel()).status == 204
    ended = (await login.get()).json
    assert ended["state"] == "complete" and len(ended["accounts"]) == 1


async def test_a_login_waits_for_settings_that_are_being_edited(api, issuer, home, monkeypatch):
    monkeypatch.setattr(handle, "SAVE_RETRY_SECONDS", 0.01)
    login = Login(api, issuer.values)
    back, good = issuer.approve((await login.begin())["url"]), (home / "creds.json").read_text()
    (home / "creds.json").write_text("{")
    await browse(back)
    await login.until(lambda login: "creds.json is invalid" in login["progress"])
    (home / "creds.json").write_text(good)
    assert (await login.ended())["state"] == "complete"


async def test_nothing_leaves_before_the_admission_is_stored(nursery, api, issuer, hold, doubt):
    login = Login(api, issuer.values)
    hold("login.admit", error=StorageError("The disk is full."))
    assert (await login.put()).status == 503
    doubt("login.admit")
    assert (await login.put()).status == 503
    held, putting = hold("login.admit"), Later(nursery, login.put())
    await held.reached()
    await api.get("/auth")
    assert issuer.paths == []
    held.release()
    assert (await putting).status == 201 and len(issuer.paths) == 1


async def test_an_outcome_that_cannot_be_stored_is_tried_again(api, issuer, hold, monkeypatch):
    monkeypatch.setattr(handle, "SAVE_RETRY_SECONDS", 0.01)
    hold("login.end", error=StorageError("The disk is full."))
    assert (await log_in(api, issuer))["state"] == "complete"


async def test_only_eight_logins_run_at_once(api, issuer):
    *running, ninth = [Login(api, issuer.values, "manual") for _ in range(9)]
    for login in running:
        await login.begin()
    assert (await ninth.put()).code == (429, "too_many_logins")
    assert (await running[0].put()).status == 200
    await running[0].cancel()
    assert (await ninth.put()).status == 201


async def test_a_draining_daemon_begins_no_login(nursery, daemon, api, issuer, session, hold):
    held = hold("input.admit")
    sending = Later(nursery, session.put(new_id(), "This keeps the drain going."))
    await held.reached()
    daemon.shutdown.request()
    assert (await Login(api, issuer.values).put()).code == (503, "draining")
    held.release()
    await sending


async def test_an_id_from_a_fast_clock_is_kept_until_it_is_too_old(daemon, api, issuer):
    ahead = Login(api, issuer.values, id=new_id(daemon.clock() + 4 * MINUTE_MS))
    usual = Login(api, issuer.values)
    for login in (ahead, usual):
        await login.begin()
        await login.cancel()
    daemon.clock.offset_ms = 14 * MINUTE_MS
    await daemon.restart()
    assert (await usual.get()).json["state"] == "cancelled"
    daemon.clock.offset_ms = 16 * MINUTE_MS
    for response in (await usual.get(), await usual.put(), await usual.cancel()):
        assert response.code == (410, "identity_expired")
    assert (await ahead.put()).json["state"] == "cancelled"
    daemon.clock.offset_ms = 20 * MINUTE_MS
    assert (await ahead.put()).status == 410
    future = Login(api, issuer.values, id=new_id(daemon.clock() + 6 * MINUTE_MS))
    assert (await future.put()).code == (400, "identity_future")
    assert len(issuer.paths) == 2


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"provider": "nobody"}, "openrouter"),
        ({"flow": "form"}, "device"),
        ({"values": {"client_id": ""}}, "client_id"),
        ({"values": {"issuer": "http://issuer.test"}}, "https"),
        ({"values": {"token_endpoint": f"https://me:{MARK}@issuer.test"}}, "token_endpoint"),
        ({"values": {"callback_port": "80"}}, "callback_port"),
        ({"values": {"callback_port": 10**30}}, "callback_port"),
        ({"values": {"client_secret": MARK * 200}}, "client_secret"),
        ({"values": {"colour": MARK}}, "colour"),
    ],
)
async def test_a_bad_form_is_refused_by_name_and_uses_up_no_id(api, issuer, change, named):
    login = Login(api, issuer.values)
    body = login.body | change | {"values": issuer.values | change.get("values", {})}
    refused = await api.request("PUT", login.path, body)
    assert refused.code == (400, "invalid_request")
    assert named in refused.json["detail"] and MARK not in refused.json["detail"]
    assert (await login.put()).status == 201


async def test_an_issuer_is_found_by_either_document_or_by_its_endpoints(api, issuer):
    issuer.discovery_path = "/.well-known/oauth-authorization-server"
    first = (await log_in(api, issuer))["accounts"]
    issuer.discovery_path = None
    failed = await Login(api, issuer.values).begin()
    assert "token_endpoint" in failed["failure"]["detail"]
    endpoints = {
        "authorization_endpoint": f"{issuer.url}/authorize",
        "token_endpoint": f"{issuer.url}/token",
    }
    assert (await log_in(api, issuer, **endpoints))["accounts"] == first


@pytest.mark.parametrize(
    ("metadata", "said"),
    [
        ({"issuer": "https://other.test"}, "calls itself https://other.test"),
        ({"token_endpoint": "http://plain.test/token"}, "no token_endpoint with https"),
        ({"authorization_endpoint": "javascript:f()"}, "no authorization_endpoint"),
        ({"padding": "x" * 300_000}, "more than"),
    ],
)
async def test_a_bad_discovery_document_fails_the_login(api, issuer, metadata, said):
    issuer.metadata = metadata
    failed = await Login(api, issuer.values).begin()
    assert failed["state"] == "failed" and said in failed["failure"]["detail"]


async def test_a_silent_issuer_holds_up_nothing_else(api, issuer, monkeypatch):
    monkeypatch.setattr(handle, "CALLER_WAIT_SECONDS_MAX", 0.01)
    reached, _ = issuer.hold(issuer.discovery_path)
    stuck = Login(api, issuer.values)
    assert (await stuck.put()).json["url"] is None
    await reached.wait()
    assert (await log_in(api, issuer))["state"] == "complete"
    monkeypatch.setattr("owners.oauth.issuer.REQUEST_SECONDS_MAX", 0.05)
    issuer.hold(issuer.discovery_path)
    assert "in time" in (await Login(api, issuer.values).begin())["failure"]["detail"]


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (307, {}, "issuer_invalid"),
        (503, {}, "issuer_unavailable"),
        (200, {"error": "bad_verification_code"}, "issuer_refused"),
        (200, {"access_token": "two\r\nlines"}, "issuer_invalid"),
        (200, {"access_token": "x", "token_type": "DPoP"}, "issuer_invalid"),
        (200, ["not an object"], "issuer_invalid"),
    ],
)
async def test_a_bad_token_answer_fails_the_login(api, issuer, status, body, code):
    issuer.once("/token", status, body, Location=f"{issuer.url}/elsewhere")
    assert (await log_in(api, issuer))["failure"]["code"] == code
    assert "/elsewhere" not in issuer.paths and (await api.get("/auth"))["accounts"] == []


async def test_an_issuers_complaint_is_short_plain_and_free_of_secrets(api, issuer):
    async def complain(fields):
        words = f"\x1b[2J\u202e{fields['code']} {fields['code_verifier']} {issuer.secret}\n"
        return 400, {"error": "invalid_request", "error_description": words * 100}

    issuer.secret, issuer.scripts["/token"] = f"{MARK} secret", [complain]
    detail = (await log_in(api, issuer))["failure"]["detail"]
    assert "invalid_request: [2J [secret] [secret] [secret]" in detail
    assert detail.isprintable() and len(detail) < 400 and MARK not in detail


async def test_loopback_is_reached_past_a_proxy(api, issuer, openrouter, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", openrouter.url)
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", "")
    assert (await log_in(api, issuer))["state"] == "complete" and openrouter.paths == []


@pytest.mark.parametrize("flow", ["browser", "manual"])
async def test_openrouter_gives_a_key(api, openrouter, home, flow):
    for _ in range(2):
        login = Login(api, {"base_url": openrouter.url}, flow, "openrouter")
        back = openrouter.approve((await login.begin())["url"])
        if flow == "browser":
            assert (await browse(back.replace("/callback/", "/callback/x"))).status == 400
        await (browse(back) if flow == "browser" else login.paste(back))
        (account,) = (await login.ended())["accounts"]
        assert account["endpoint"] == f"{openrouter.url}/api/v1"
        assert [each["access_token"] for each in saved(home).values()] == openrouter.keys[-1:]


async def test_openrouters_refusal_is_shown(api, openrouter):
    await (login := Login(api, {"base_url": openrouter.url}, "manual", "openrouter")).begin()
    assert "Invalid code" in (await login.paste("mistyped")).json["failure"]["detail"]


async def test_only_beginning_a_login_needs_a_uuid7(api, issuer):
    assert (await Login(api, issuer.values, id="mine").put()).code == (400, "invalid_request")
    for method in ("GET", "DELETE"):
        assert (await api.request(method, "/auth/logins/mine")).status == 404
