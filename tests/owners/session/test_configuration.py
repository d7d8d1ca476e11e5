"""Names, models, pins, visits and environments."""

import pytest

from owners.common.identity import RETENTION_MS
from tests.support.api import Session, new_id
from tests.support.model import obliging
from tests.support.races import Later


async def visit(session, visit_id=None):
    return await session.api.request("PUT", f"{session.path}/visits/{visit_id or new_id()}", {})


@pytest.mark.parametrize("nothing", ["", None])
async def test_removing_a_name_brings_back_the_title_or_the_childs_own(session, model, nothing):
    model.script = obliging
    await session.settled(await session.send("  Fix   the build\nplease"))
    child = await session.spawn("scout")
    for member, original in ((session, "Fix the build"), (child, "Scout")):
        assert (await member.patch({"name": "Mine"})).json["session"]["name"] == "Mine"
        change = (await member.patch({"name": nothing})).json
        assert (change["session"]["name"], change["resource"]["value"]["name"]) == (original, None)
    assert change["session"]["address"] == "scout"


async def test_an_edit_needs_the_current_etag_and_tells_watchers(api, session):
    seen = await session.configuration()
    assert (await api.request("PATCH", session.path, {}, view="configuration")).status == 428
    async with session.watch() as watch:
        change = await session.patch({"name": "One"}, seen)
        await watch.until("invalidate", kind="session")
    assert change.json["resource"]["etag"] == (await session.configuration())[1] != seen[1]
    assert (await session.patch({"name": "Two"}, seen)).code == (412, "precondition_failed")
    assert (await Session(api, new_id()).patch({}, seen)).status == 404


async def test_a_model_edit_needs_an_idle_session_and_is_all_or_nothing(session, model):
    input_id = await session.send("hi")
    request = await model.asked()
    assert (await session.patch({"model": "other", "name": "N"})).code == (409, "session_busy")
    assert (await session.patch({"preferences": {"pinned": True}})).json["session"]["name"] == "hi"
    await request.answer("hello")
    await session.settled(input_id)
    assert (await session.patch({"model": "other", "effort": "silly"})).status == 400
    assert (await session.patch({"provider_profile": "absent"})).status == 409
    assert (await session.read())["model"] == "scripted"
    await session.patch({"model": "other"})
    await session.send("again")
    assert (await model.asked()).body["model"] == "other"
    assert (await session.read())["creation"]["resolved"]["model"] == "scripted"


async def test_effort_is_kept_or_else_taken_from_the_new_profile(api, session, model):
    profile = {"extension": "openai", "endpoint": model.url, "model": "deep", "effort": "high"}
    await api.patch_settings("providers", {"profiles": {"deep": profile}})
    for patch, expected in (
        ({"provider_profile": "deep"}, ("deep", "high")),
        ({"effort": "low"}, ("deep", "low")),
        ({"provider_profile": "test"}, ("scripted", "low")),
        ({"model": "m", "effort": None}, ("m", None)),
    ):
        value = (await session.patch(patch)).json["resource"]["value"]
        assert (value["model"], value["effort"]) == expected
    assert (await api.get("/settings", group="providers"))["default_profile"] == "test"


async def test_a_session_made_before_any_profile_can_be_given_one(daemon, model, workspace):
    api = await daemon.start()
    session = await api.create(workspace)
    assert (await session.put(new_id(), "hi")).code == (409, "provider_unconfigured")
    await api.use_model(model.url)
    await session.patch({"provider_profile": "test"})
    await session.send("hi")
    assert (await model.asked()).body["model"] == "scripted"


async def test_a_pin_keeps_its_order_until_it_is_removed(api, session, workspace):
    async def pin(member, pinned):
        change = await member.patch({"preferences": {"pinned": pinned}})
        return change.json["session"]["preferences"]["pin_order"]

    other = await api.create(workspace)
    assert [await pin(session, True), await pin(other, True), await pin(session, True)] == [1, 2, 1]
    assert [await pin(session, False), await pin(session, True)] == [None, 3]
    for unwritable in ({"pin_order": 1}, {"opens": 5}):
        assert (await session.patch({"preferences": unwritable})).status == 400


async def test_each_visit_counts_once_and_reads_never_do(daemon, session):
    first, etag = new_id(), (await session.configuration())[1]
    assert [(await visit(session, id)).json["opens"] for id in (first, None, first)] == [1, 2, 1]
    assert (await session.read())["preferences"]["opens"] == 2
    assert (await session.configuration())[1] == etag
    daemon.clock.offset_ms = RETENTION_MS + 60_000
    await daemon.restart()
    assert (await visit(session, first)).code == (410, "identity_expired")
    await session.delete()
    assert (await visit(session, new_id(daemon.clock()))).code == (410, "session_deleted")
    assert (await visit(Session(session.api, new_id()))).status == 404


async def test_the_list_sorts_by_visits_and_filters_by_archive(api, workspace):
    often, once, never = [await api.create(workspace) for _ in range(3)]
    for session in (often, often, once):
        await visit(session)
    first = await api.get("/sessions", sort="frequent", limit=1)
    second = await api.listed(sort="frequent", limit=1, next=first["next"])
    assert [first["items"][0]["id"], *second] == [often.id, once.id]
    assert (await api.request("GET", "/sessions", limit=1, next=first["next"])).status == 400
    await once.patch({"preferences": {"archived": True}})
    assert await api.listed(archived="true") == [once.id]
    assert await api.listed(archived="false") == [never.id, often.id]
    assert await api.listed(needs_reload="true") == []
    assert len(await api.listed(needs_reload="false")) == 3


async def test_tools_get_their_sessions_own_environment_and_no_secret_is_stored(
    daemon, api, session, model, workspace, home, monkeypatch
):
    monkeypatch.setenv("PROJECT", "the daemon's")
    variables = {"PATH": "/usr/bin:/bin", "PROJECT": "mine", "MY_API_KEY": "sk-hush-hush"}
    path, prompt = f"{session.path}/environment", '@shell {"command": "echo $PROJECT$MY_API_KEY"}'
    assert (await api.request("PUT", path, {"variables": {"A=B": ""}})).status == 400
    assert (await api.request("PUT", path, {"variables": variables})).json == {"variable_count": 2}
    await daemon.restart()
    model.script = obliging
    await session.settled(await session.send("hi"))
    fork = await session.fork((await session.entries())[-1]["checkpoint_id"])
    stranger, child = await api.create(workspace), await fork.spawn("a")
    for member, expected in ((session, "mine"), (child, "mine"), (stranger, "the daemon's")):
        await member.settled(await member.send(prompt))
        assert dict(await member.transcript())["tool_result"].splitlines()[0] == expected
    await daemon.stop()
    assert b"sk-hush-hush" not in (home / "creche.db").read_bytes()


@pytest.mark.parametrize("names", [("one", "two"), ("two", "one")])
async def test_of_two_edits_at_once_the_first_to_commit_wins(nursery, session, hold, names):
    seen, commit = await session.configuration(), hold("session.edit")
    first = Later(nursery, session.patch({"name": names[0], "model": names[0]}, seen))
    await commit.reached()
    second = Later(nursery, session.patch({"name": names[1], "effort": "low"}, seen))
    await session.api.get("/server")
    commit.release()
    assert ((await first).status, (await second).status) == (200, 412)
    read = await session.read()
    assert (read["name"], read["model"], read["effort"]) == (names[0], names[0], None)
