"""`creche login` and `creche logout`."""

import json
import re
import shlex
import signal
import socket
from urllib.parse import urlsplit

import pytest
import trio

from daemon.cli.commands.web import visit
from tests.support.cli import NO_BROWSER
from tests.support.issuer import MARK, Issuer, OpenRouter, account_of, browse, query_of
from tests.support.model import obliging


@pytest.fixture
async def issuer(nursery):
    return await nursery.start(Issuer().serve)


@pytest.fixture
def browser(tmp_path):
    """The variables of a desktop whose browser only notes what it is given, and where it does."""
    script, noted = tmp_path / "browser", tmp_path / "browsed"
    script.write_text(f'#!/bin/sh\necho "$1" > {noted}.new && mv {noted}.new {noted}\n')
    script.chmod(0o700)
    return {"BROWSER": str(script), "DISPLAY": ":none"}, trio.Path(noted)


def at(issuer):
    return "login", "oauth", "--issuer", issuer.url, "--client-id", issuer.CLIENT


async def url_of(login):
    await login.says("Ctrl-C cancels")
    return re.search(r"\n  (http://\S+)", login.err + login.screen)[1]


async def test_a_newcomer_gets_from_login_to_an_answer(creche, issuer, model, browser):
    model.script, (desktop, noted) = obliging, browser
    login = await creche.start(*at(issuer), "--profile", "work", "--endpoint", model.url, **desktop)
    url = await url_of(login)
    while not await noted.exists():
        pass
    assert await noted.read_text() == f"{url}\n"
    await browse(issuer.approve(url))
    await login.ended()
    assert login.status == 0 and "creche run" in login.out and MARK not in login.out + login.err
    assert (await creche("run", "hi")).out == "You said: hi\n"
    assert model.requests[0].key == issuer.token


@pytest.mark.parametrize("remote", [{"SSH_CONNECTION": "a 1 b 22"}, {"DISPLAY": ""}])
async def test_away_from_the_desktop_the_callback_is_pasted(
    creche, api, issuer, model, browser, remote
):
    desktop, noted = browser
    login = await creche.on_terminal(*at(issuer), "--endpoint", model.url, **desktop | remote)
    callback = issuer.approve(await url_of(login))
    await login.type(callback.replace("state=", "state=x"))
    await login.says("Paste it again")
    await login.type(callback)
    assert (await login.ended()).status == 0
    assert "Opening" not in login.screen and not await noted.exists()
    _, *printed = shlex.split(login.screen.splitlines()[-1])
    assert (await creche(*printed)).status == 0
    model.script = obliging
    await creche("run", "hi")
    assert model.requests[0].key == issuer.token


@pytest.mark.parametrize("url", ["file:///nothing", "--help", "http://127.0.0.1/ a"])
def test_only_a_web_address_is_given_to_the_browser(browser, monkeypatch, url):
    for name, value in (NO_BROWSER | browser[0]).items():
        monkeypatch.setenv(name, value)
    assert not visit(url)


async def test_a_taken_port_is_named_and_a_paste_still_works(creche, api, issuer):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        login = await creche.on_terminal(*at(issuer), "--callback-port", port)
        await login.type(issuer.approve(await url_of(login)))
        assert (await login.ended()).status == 0
    assert f"port {port}" in login.screen and "--device" in login.screen
    assert "in place of URL" in login.screen


async def test_a_device_code_replaces_a_profiles_key(creche, api, issuer, model):
    await api.use_model(model.url, api_key="sk-old")
    issuer.secret = "hush-secret"
    options = ("--device", "--profile", "test", "--client-secret-env", "MINE", "--json")
    login = await creche.start(*at(issuer), *options, MINE=issuer.secret)
    await login.says("WDJB-MJHT")
    issuer.device_user = "ada"
    account = json.loads((await login.ended()).out)["account"]
    profile = (await api.get("/settings", group="providers"))["profiles"]["test"]
    assert (profile["account_id"], profile["has_key"]) == (account["id"], False)
    assert "hush" not in login.err


async def test_a_terminal_is_asked_for_the_provider_and_its_form(creche, api, issuer):
    issuer.secret = "hush-secret"
    login = await creche.on_terminal("login", "--paste", "--client-secret-stdin")
    answers = {"Provider": "OAuth", "Issuer": issuer.url, "Client ID": issuer.CLIENT}
    for question, answer in (answers | {"(hidden)": issuer.secret}).items():
        await login.says(f"{question}: ")
        await login.type(answer)
    await login.type(issuer.approve(await url_of(login)))
    assert (await login.ended()).status == 0 and "hush" not in login.screen


async def test_openrouter_brings_its_own_endpoint(creche, api, nursery):
    router = await nursery.start(OpenRouter().serve)
    options = ("--base-url", router.url, "--paste", "--profile", "mine", "-m", "some/model")
    login = await creche.on_terminal("login", "openrouter", *options)
    await login.type(router.approve(await url_of(login)))
    assert (await login.ended()).status == 0 and router.keys[0] not in login.screen
    profile = (await api.get("/settings", group="providers"))["profiles"]["mine"]
    assert (profile["endpoint"], profile["model"]) == (f"{router.url}/api/v1", "some/model")


async def test_ctrl_c_cancels_the_flow(creche, api, issuer):
    login = await creche.start(*at(issuer))
    port = urlsplit(query_of(await url_of(login))["redirect_uri"]).port
    login.ctrl_c()
    assert (await login.ended()).status == 130 and "was cancelled" in login.err
    socket.create_server(("127.0.0.1", port)).close()  # its listener has gone


async def test_a_login_that_a_crash_cuts_short_says_so(creche, quick_restarts, issuer):
    login = await creche.start(*at(issuer))
    await url_of(login)
    creche.signal_daemon(signal.SIGKILL)
    assert (await login.ended()).status == 1 and "restarted" in login.err


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("", 1, "openrouter"),
        ("oauth --client-id a", 1, "--issuer VALUE"),
        ("AT --client-secret hush", 2, "--client-secret-env"),
        ("AT --client-secret-stdin hush", 2, "no option before it"),
        ("AT --callback-port x", 2, "--callback-port"),
        ("AT --paste", 1, "input ended"),
        ("AT --endpoint http://me:hush@127.0.0.1/v1", 1, "no password"),
    ],
)
async def test_a_login_that_cannot_work_says_why(creche, api, issuer, options, status, cause):
    login = await creche("login", *options.replace("AT", " ".join(at(issuer)[1:])).split())
    assert login.status == status and cause in login.err and "hush" not in login.err


async def test_the_providers_and_their_options_are_listed(creche, api):
    assert "--client-id VALUE  (required)" in (await creche("login", "--list")).out
    listed = await creche.json("login", "--list")
    assert [provider["id"] for provider in listed["providers"]] == ["oauth", "openrouter"]


async def test_logout_names_the_profiles_in_its_way_and_how_to_free_them(
    creche, api, issuer, model
):
    ada, bob = await account_of(api, issuer), await account_of(api, issuer, "bob")
    await api.use_model(model.url, account_id=ada)
    unclear = await creche("logout")
    assert unclear.status == 1 and ada in unclear.err and bob in unclear.err
    assert bob in (await creche("provider", "list")).out
    assert (await creche("logout", bob)).status == 0
    blocked = await creche("logout")
    assert blocked.status == 1 and "used by 'test'" in blocked.err
    await creche(*re.search(r"creche (provider add .*--no-key)", blocked.err)[1].split())
    assert (await creche("logout")).status == 0
    assert MARK not in str(creche.saved("creds.json"))


async def test_a_refused_account_comes_with_the_command_that_signs_its_profile_in(
    creche, api, issuer, model
):
    await api.use_model(model.url, account_id=await account_of(api, issuer))
    model.script = lambda request: request.refuse(401, "Bad token")
    run = await creche("run", "hi")
    assert run.status == 1 and "creche login --profile test" in run.err
