import json
from contextlib import suppress

import pytest

from owners.extensions import work as extension
from owners.extensions.work import items
from store.database import StorageError
from tests.support.crashes import check_integrity, named
from tests.support.extensions import delete, edit, offered_tools, perform, refusal, use_tool
from tests.support.http import LOST
from tests.support.model import obliging
from tests.support.races import Later
from tests.support.skills import catalog

ITEMS = "/extensions/work/items"


class Ledger:
    def __init__(self, api, workspace):
        self.api, self.workspace = api, workspace

    async def post(self, title="mend the build", **more):
        body = {"title": title, **more}
        return await self.api.request("POST", ITEMS, body, workspace=self.workspace)

    async def add(self, *title, **more):
        response = await self.post(*title, **more)
        assert response.status == 201, response.body
        assert response.headers["location"] == response.json["resource"]["url"]
        return response.json["resource"]

    async def page(self, **query):
        return await self.api.get(ITEMS, workspace=self.workspace, **query)

    async def values(self, **query):
        values, token = [], {}
        while True:
            page = await self.page(**query, **token)
            assert [row["resource"] for row in page["page"]["rows"]] == page["items"]
            values += [item["value"] for item in page["items"]]
            if not page["next"]:
                return values
            token = {"next": page["next"]}

    async def titles(self, **query):
        return [value["title"] for value in await self.values(**query)]


@pytest.fixture
def work(api, workspace):
    return Ledger(api, workspace)


async def test_an_item_is_created_read_changed_and_deleted(api, work, workspace):
    item = await work.add()
    defaults = {"status": "open", "notes": "", "parent_id": None, "session_id": None}
    assert item["value"].items() >= (defaults | {"workspace": str(workspace)}).items()
    read = await api.request("GET", item["url"])
    assert (read.json, read.headers["etag"]) == (item["value"], item["etag"])

    changed = (await edit(api, item, {"status": "done"})).json
    assert changed["notification"]["state"] == "not_requested"
    assert await work.values() == [changed["resource"]["value"]]
    assert refusal(await delete(api, item)) == (412, "precondition_failed")
    assert (await api.request("DELETE", item["url"])).status == 428
    assert (await delete(api, changed["resource"])).json["id"] == item["value"]["id"]
    assert refusal(await api.request("GET", item["url"])) == (404, "work_not_found")
    assert (await work.add())["value"]["id"] != item["value"]["id"]


async def test_of_two_edits_of_one_version_the_first_to_commit_wins(api, work, hold, nursery):
    item, held = await work.add(), hold("work.edit")
    slow = Later(nursery, edit(api, item, {"title": "slow"}))
    await held.reached()
    assert (await edit(api, item, {"title": "quick"})).status == 200
    held.release()
    assert (await slow).status == 412
    assert await work.titles() == ["quick"]


async def test_a_workspace_reaches_only_its_own_items_under_any_of_its_names(
    api, work, workspace, elsewhere, tmp_path
):
    item, other = await work.add(), Ledger(api, elsewhere)
    from_afar = item | {"url": item["url"].replace(str(workspace), str(elsewhere))}
    assert await other.titles() == []
    assert (await api.request("GET", from_afar["url"])).status == 404
    assert (await edit(api, from_afar, {"title": "x"})).status == 404
    assert (await delete(api, from_afar)).status == 404
    assert (await other.post(parent_id=item["value"]["id"])).status == 404
    (tmp_path / "link").symlink_to(workspace)
    assert await Ledger(api, f"{tmp_path}/link/").values() == [item["value"]]


async def test_items_outlive_their_folder(api, work, workspace):
    item = await work.add()
    workspace.rmdir()
    assert await work.values() == [item["value"]]
    assert (await delete(api, item)).status == 200
    assert refusal(await work.post()) == (409, "workspace_missing")
    for path in (ITEMS, f"{ITEMS}/{item['value']['id']}"):
        assert (await api.request("GET", path, workspace=workspace)).status == 404


async def test_bad_values_are_refused_and_change_nothing(api, work, session):
    item = await work.add("é" * 2048, notes="n" * 32768, session_id=session.id, run_id="r")
    for bad in ({"title": " "}, {"title": "é" * 2049}, {"notes": "é" * 16385}):
        body = json.dumps({"title": "t"} | bad, ensure_ascii=False).encode()
        assert (await api.request("POST", ITEMS, body, workspace=work.workspace)).status == 400
        assert (await edit(api, item, body)).status == 400
    assert (await work.post(run_id="r")).status == 400
    for bad in ({"session_id": None}, {"parent_id": "1"}, {"workspace": "/"}, {"status": "new"}):
        assert (await edit(api, item, bad)).status == 400
    assert refusal(await edit(api, item, {"session_id": "nobody"})) == (404, "session_not_found")
    assert await work.values() == [item["value"]]


async def test_an_item_with_children_is_not_deleted(api, work):
    parent = await work.add()
    child = await work.add(parent_id=parent["value"]["id"])
    assert refusal(await delete(api, parent)) == (409, "work_has_children")
    assert [(await delete(api, each)).status for each in (child, parent)] == [200, 200]


async def test_a_full_workspace_refuses_and_others_do_not(api, work, elsewhere, monkeypatch):
    monkeypatch.setattr(items, "ITEMS_PER_WORKSPACE_MAX", 1)
    await work.add()
    assert refusal(await work.post()) == (409, "work_full")
    await Ledger(api, elsewhere).add()


async def test_a_list_puts_live_work_first_and_its_tokens_fit_one_query(api, work, elsewhere):
    for status in ("done", "open", "blocked", "cancelled", "active"):
        await edit(api, await work.add(status), {"status": status})
    assert await work.titles(limit=2) == ["active", "blocked", "open", "done", "cancelled"]
    token = (await work.page(limit=2))["next"]
    assert (await api.request("GET", ITEMS, workspace=elsewhere, limit=2, next=token)).status == 400


async def test_the_largest_items_still_fit_a_page_and_a_glance(work, session):
    for _ in range(20):
        await work.add("\x01" * 1000, notes="n" * 32768)
    assert len((await work.page(limit=200))["items"]) < 20 == len(await work.values(limit=200))
    (glance,) = (await session.read())["glances"]
    assert 0 < len(glance["rows"]) < 12 and glance["data"] == {"unfinished": 20}


async def test_a_session_shows_unfinished_work_and_only_its_watchers_hear_of_it(
    api, work, session, elsewhere
):
    assert (await session.read())["glances"] == []
    async with session.watch() as watch:
        await Ledger(api, elsewhere).add("foreign")
        await edit(api, await work.add("finished"), {"status": "done"})
        await work.add("two\nlines")
        (glance,) = (await session.read())["glances"]
        assert (await watch.until("invalidate", kind="extension"))["url"] == glance["url"]
    assert [row["text"] for row in glance["rows"]] == ["two lines"]
    assert (await api.get(glance["url"]))["glance"] == glance


async def test_a_generic_client_needs_only_the_command_and_the_page(api, work, session):
    commands = (await catalog(session))["native_commands"]
    (listing,) = [each["operation"] for each in commands if each["slash_name"] == "/work"]

    async def act(name, **form):
        page = (await perform(api, listing, session=await session.read()))["page"]
        (action,) = [action for action in page["actions"] if action["id"] == name]
        await perform(api, action["operation"], form=form, row=next(iter(page["rows"]), None))
        return [(value["title"], value["status"]) for value in await work.values()]

    assert await act("add", title="a") == [("a", "open")]
    assert await act("edit", status="done") == [("a", "done")]
    assert await act("delete") == []


async def test_each_edit_can_leave_a_session_a_note(api, work, session, model):
    told = {"notify_session_id": session.id}
    item = (await work.post(**told)).json["resource"]

    async def heard():
        await (request := await model.asked()).answer("Noted.")
        return request.messages[-1]["content"]

    assert "added work item 1" in await heard()
    item = (await edit(api, item, {"status": "blocked"} | told)).json["resource"]
    assert "[blocked]: mend the build" in await heard()
    deleted = await delete(api, item, f"&notify_session_id={session.id}")
    assert deleted.json["notification"]["state"] == "queued"
    assert "deleted work item 1" in await heard()


async def test_a_note_that_fails_undoes_nothing(work, session, hold):
    hold("inbox.note", error=StorageError("the disk is full"))
    for target, detail in (session.id, "the disk is full"), ("nobody", "No session has this ID"):
        notification = (await work.post(target, notify_session_id=target)).json["notification"]
        assert notification["state"] == "failed" and detail in notification["detail"]
    assert await work.titles() == [session.id, "nobody"]


async def test_deleting_a_session_releases_its_items(api, work, session):
    item = await work.add(session_id=session.id, run_id="r")
    assert (await session.delete()).status == 200
    read = await api.request("GET", item["url"])
    assert (read.json["session_id"], read.json["run_id"]) == (None, None)
    assert read.headers["etag"] != item["etag"]


async def test_a_model_has_the_same_operations(work, session, model):
    async def ask(action, **more):
        return await use_tool(session, model, "work", action=action, **more)

    assert await ask("list") == "No items."
    assert await ask("create", title="ship", notes="by noon") == "1 [open] ship"
    await ask("create", title="test", parent_id=1, status="active", mine=True)
    assert (await work.values())[0]["session_id"] == session.id
    assert await ask("list") == "2 [active, yours, under 1] test\n1 [open] ship"
    assert await ask("get", id=1) == "1 [open] ship\nby noon"
    assert await ask("update", id=2, status="done", mine=False) == "2 [done, under 1] test"
    assert "keeps its parent" in await ask("update", id=1, parent_id=2)
    assert "1 to 4096 bytes" in await ask("update", id=1, title="é" * 2049)
    assert "1 to 4096 bytes" in await ask("create")
    assert "give its `id`" in await ask("delete")
    assert "no item" in await ask("get", id=10**30)
    assert await ask("delete", id=2) == "Deleted item 2."
    assert len(json.dumps(offered_tools(model.requests[0])["work"], separators=",:")) < 650


async def test_a_model_reads_a_long_list_in_parts(work, session, model, monkeypatch):
    monkeypatch.setattr(extension, "LISTED_MAX", 1)
    await work.add("a"), await work.add("b")
    assert "list with id 1" in await use_tool(session, model, "work", action="list")
    assert await use_tool(session, model, "work", action="list", id=1) == "2 [open] b"


async def test_a_model_reaches_the_workspace_that_it_is_in(work, session, model, elsewhere):
    await work.add()
    assert "mend" in await use_tool(session, model, "work", action="list")
    assert (await session.move(elsewhere)).status == 200
    assert "no item 1" in await use_tool(session, model, "work", action="delete", id=1)
    named_anyway = {"action": "list", "workspace": str(work.workspace)}
    assert "`workspace` is unknown" in await use_tool(session, model, "work", **named_anyway)


async def test_a_secret_from_a_model_is_not_stored(api, work, session, model):
    token = api.record["token"]
    await session.send("go")
    request, model.script = await model.asked(), obliging
    await request.call(("work", {"action": "create", "title": token, "notes": f"is {token}"}))
    await session.idle()
    (value,) = await work.values()
    assert "withheld" in value["notes"] and token not in json.dumps(value)


@pytest.mark.parametrize("point", named("work.edit"))
async def test_killed_in_an_edit_all_of_it_holds_or_none(api, work, daemon, spawned, home, point):
    item = await work.add("old", notes="old")
    await daemon.stop()
    await spawned.start(CRECHE_CRASH_AT=point)
    with suppress(*LOST):
        await edit(api, item, {"title": "new", "notes": "new"})
    assert await spawned.wait() == -9
    await daemon.start()
    (value,) = await work.values()
    assert value["title"] == value["notes"] == ("new" if point.endswith("after") else "old")
    check_integrity(home)
