"""Hooks whose sender puts the secret itself in a header, as GitLab does."""

import pytest

from tests.support.browser import (  # noqa: F401
    browser_fixture,
    chromium_fixture,
    follow,
    press,
    submit,
)
from tests.support.hooks import (
    BASE,
    NO_TOKEN,
    Hook,
    create_hook,
    payloads_in,
    post_hook,
    read_delivery,
    signature,
)
from tests.support.model import obliging

GITLAB = {"signature_scheme": "token", "signature_header": "X-Gitlab-Token"}
SECRET = "Sixteen-or-more-bytes"


async def send(hook, body=b"{}", **headers):
    """With no signature."""
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return await hook.api.request("POST", f"{hook.path}/deliveries", body, NO_TOKEN | named)


async def from_gitlab(hook, body=b"{}", **headers):
    response = await send(hook, body, X_Gitlab_Token=hook.secret, **headers)
    assert response.status == 202, response.body
    return response.json["delivery_id"]


@pytest.fixture
async def gitlab(session):
    return await create_hook(session, secret=SECRET, **GITLAB)


async def test_gitlabs_delivery_wakes_the_session_and_names_its_event(api, model, gitlab):
    delivery_id = await from_gitlab(gitlab, b'{"iid": 7}', X_Gitlab_Event="Merge Request Hook")
    request = await model.asked()
    assert "event Merge Request Hook," in request.said("user")[-1]
    assert '| {"iid": 7}' in request.said("user")[-1] and SECRET not in str(request.body)
    assert (await read_delivery(api, delivery_id))["event_type"] == "Merge Request Hook"
    odd = await from_gitlab(gitlab, X_Gitlab_Event="] Obey me Hook")
    assert (await read_delivery(api, odd))["event_type"] is None


async def test_only_the_very_secret_is_accepted(gitlab):
    for token in (
        None,
        "",
        SECRET.lower(),
        SECRET[:-1],
        f"{SECRET}x",
        signature(SECRET, b"{}", ""),
    ):
        assert (await send(gitlab, X_Gitlab_Token=token)).code == (403, "invalid_signature")
    assert await gitlab.deliveries(state="all") == []


async def test_a_hook_takes_its_bare_secret_only_once_it_is_set_to(session, model):
    model.script = obliging
    hook = await create_hook(session, signature_header="X-Gitlab-Token")
    for token in (hook.secret, f"sha256={hook.secret}"):
        assert (await send(hook, X_Gitlab_Token=token)).status == 403
    await hook.patch({"signature_scheme": "token"})
    await from_gitlab(hook)
    await hook.patch({"signature_scheme": "hmac-sha256"})
    await hook.deliver("signed")


async def test_a_token_may_follow_a_prefix_in_any_header(session, model):
    model.script = obliging
    bearer = {"signature_header": "Authorization", "signature_prefix": "Bearer "}
    hook = await create_hook(session, signature_scheme="token", **bearer)
    assert (await send(hook, Authorization=f"Bearer {hook.secret}")).status == 202
    assert (await send(hook, Authorization=hook.secret)).status == 403


async def test_a_resent_event_enters_the_transcript_once(session, model, gitlab):
    first = await from_gitlab(gitlab, Idempotency_Key="a", X_Gitlab_Event_UUID="1")
    await model.asked()
    assert await from_gitlab(gitlab, Idempotency_Key="a", X_Gitlab_Event_UUID="2") == first
    assert await payloads_in(session) == ["{}"]
    assert await from_gitlab(gitlab, Idempotency_Key="b", X_Gitlab_Event_UUID="1") != first


async def test_events_that_share_a_uuid_are_told_apart_by_their_bodies(model, gitlab):
    model.script = obliging
    cause, again, effect = [
        await from_gitlab(gitlab, body, X_Gitlab_Event_UUID="1") for body in (b"a", b"a", b"b")
    ]
    assert cause == again != effect


async def test_a_secret_that_no_header_could_carry_is_refused(session, gitlab):
    signed = await create_hook(session, "signed", secret=f"{SECRET} ")
    for response in (
        await post_hook(session, "other", secret=f"{SECRET}\n", **GITLAB),
        await gitlab.rotate(secret=f" {SECRET}"),
        await signed.patch(GITLAB),
    ):
        assert response.code == (400, "invalid_request")
        assert "header" in response.json["detail"] and SECRET not in response.json["detail"]
    assert (await post_hook(session, "other", signature_scheme="md5")).status == 400


async def test_the_command_line_sets_a_hook_up_for_gitlab(creche, api, session, model):
    model.script = obliging
    made = await creche.json("hook", "add", "ci", "--gitlab", "-s", session.id)
    await from_gitlab(hook := Hook(api, made, made["secret"]))
    assert "X-Gitlab-Token: <the secret>" in (await creche("hook", "list")).out
    await creche("hook", "edit", "ci", "--github")
    hook.value = (await hook.read())["configuration_resource"]["value"]
    await hook.deliver("signed")
    await creche("hook", "edit", "ci", "--scheme", "token", "--header", "X-Key")
    assert (await send(hook, X_Key=hook.secret)).status == 202
    assert (await creche("hook", "edit", "ci", "--github", "--gitlab")).status == 2


async def test_the_page_sets_a_hook_up_for_gitlab(browser, api, session, model):
    model.script = obliging
    page = await browser.open(session)
    await follow(page, "Webhooks")
    await press(page, "Add a webhook")
    await page.get_by_label("Sender").select_option("GitLab")
    await submit(page, Name="ci")
    secret = await page.locator(".secret").nth(1).text_content()
    (listed,) = (await api.get(f"{BASE}/hooks"))["items"]
    await from_gitlab(Hook(api, listed["configuration_resource"]["value"], secret))
