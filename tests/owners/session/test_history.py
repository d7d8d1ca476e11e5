"""Paging through a transcript, and through one entry."""

import json

import pytest

from owners.session.records.history import PAGE_BYTES_MAX
from tests.support.api import new_id, text_of
from tests.support.model import obliging


@pytest.fixture
async def talked(session, model):
    """A session of three turns: one, (call, result), answer; twice; then a plain one."""
    model.script = obliging
    for prompt in ('@read {"path": "."}', '@read {"path": "."}', "bye"):
        await session.settled(await session.send(prompt))
    return session


async def page(session, **query):
    return await session.api.get(f"{session.path}/history", **query)


def positions(page):
    return [item["position"] for item in page["items"]]


async def test_a_page_is_the_newest_entries_or_those_beside_a_position(talked):
    newest = await page(talked, limit=2)
    assert (positions(newest), newest["newer"], newest["high_water"]) == ([9, 10], None, 10)
    assert positions(await page(talked, before=5)) == [1, 2, 3, 4]
    assert positions(await page(talked, after=8)) == [9, 10]
    past_the_end = await page(talked, after=10)
    assert (past_the_end["items"], past_the_end["newer"]) == ([], None)
    assert positions(await page(talked, next=past_the_end["older"])) == list(range(1, 11))


@pytest.mark.parametrize("limit", [1, 2, 3, 200])
async def test_paging_either_way_gives_every_entry_once(talked, limit):
    everything = await talked.entries()
    for query, direction in (({}, "older"), ({"after": 0}, "newer")):
        pages = [await page(talked, limit=limit, **query)]
        while token := pages[-1][direction]:
            pages.append(await page(talked, limit=limit, next=token))
        if direction == "older":
            pages.reverse()
        assert [item for one in pages for item in one["items"]] == everything
        assert max(len(one["items"]) for one in pages) <= limit
        if limit > 1:  # a call and its result fit together, so they are never parted
            assert "tool_result" not in [one["items"][0]["kind"] for one in pages]


async def test_a_token_suits_only_the_query_that_issued_it(api, talked, workspace):
    token, path = (await page(talked, limit=2))["older"], f"{talked.path}/history"
    other = await api.create(workspace)
    for where, query in (
        (path, {"next": token}),
        (path, {"next": token, "limit": 2, "view": "checkpoints"}),
        (path, {"next": token, "limit": 2, "before": 3}),
        (path, {"before": 3, "after": 1}),
        (f"{other.path}/history", {"next": token, "limit": 2}),
    ):
        assert (await api.request("GET", where, **query)).status == 400
    assert (await api.request("GET", f"/sessions/{new_id()}/history")).status == 404
    for entry_id in ("e99.0", "nonsense", "e" + "9" * 30 + ".0"):
        assert (await api.request("GET", f"{path}/{entry_id}")).status == 404


@pytest.mark.parametrize("tail", [0, 2])
async def test_a_snapshots_history_leads_on_to_the_rest(talked, tail):
    recent = (await talked.read(tail=tail))["history"]
    rest = await page(talked, next=recent["older"])
    assert len(recent["items"]) == tail
    assert rest["items"] + recent["items"] == await talked.entries()


async def test_entries_and_tokens_outlast_a_restart(daemon, talked):
    before, token = await talked.entries(), (await page(talked, limit=2))["older"]
    await daemon.restart()
    assert await talked.entries() == before
    assert positions(await page(talked, limit=2, next=token)) == [8]


async def test_the_parts_of_one_reply_share_a_position_and_a_checkpoint(session, model):
    async with session.watch() as watch:
        input_id = await session.send("Think first\nplease")
        request = await model.asked()
        await request.deltas({"reasoning_content": "Hmm."}, {"content": "Reading."})
        thought = await watch.until("thinking", lambda data: "elapsed_ms" in data)
        await request.text(" Still writing.")
        await watch.until("text", text=" Still writing.")
        await request.call(("read", {"path": "."}), ("read", {"path": "."}))
    await (await model.asked()).answer("Done.")
    await session.settled(input_id)

    user, thinking, *reply, result, _, _ = await session.entries()
    assert [entry["kind"] for entry in reply] == ["assistant", "tool_call", "tool_call"]
    assert {entry["position"] for entry in (thinking, *reply)} == {2}
    assert len({entry["checkpoint_id"] for entry in reply} - {None, user["checkpoint_id"]}) == 1
    assert (thinking["checkpoint_id"], result["checkpoint_id"]) == (None, None)
    assert thinking["thinking_duration_ms"] == thought["elapsed_ms"]
    assert result["tool"] == reply[1]["tool"]
    (checkpoint,) = (await page(session, view="checkpoints"))["items"]
    assert (checkpoint["checkpoint_id"], checkpoint["title"]) == (
        user["checkpoint_id"],
        "Think first",
    )


async def test_checkpoints_page_through_the_users_turns(talked):
    newest = await page(talked, view="checkpoints", limit=2)
    assert positions(newest) == [5, 9]
    assert positions(await page(talked, view="checkpoints", limit=2, next=newest["older"])) == [1]


@pytest.mark.parametrize("unit", ["a😀", "\1", "\0é"])
async def test_a_huge_entry_is_flagged_in_a_page_and_reads_back_exactly(api, session, model, unit):
    text = "x" + unit * 300_000
    await session.send(text)
    assert (await model.asked()).said("user") == [text]
    (entry,) = (await page(session))["items"]
    assert not entry["content_complete"] and text.startswith(text_of(entry))
    assert len(json.dumps(entry["content"], ensure_ascii=False).encode()) < PAGE_BYTES_MAX + 100
    reference = entry["content"][-1]["reference"]
    assert reference["bytes"] == len(text.encode())
    assert await api.content(reference["url"]) == {reference["field"]: text}


async def test_a_group_too_large_for_a_page_stays_together_by_reference(api, session, model):
    input_id = await session.send("write")
    writes = [{"path": f"{n}.txt", "content": f"{n}\n" * 50_000} for n in range(3)]
    async with session.watch() as watch:
        await (await model.asked()).call(*(("write", arguments) for arguments in writes))
        event = await watch.until("tool")
    await (await model.asked()).answer("written")
    await session.settled(input_id)

    group = (await page(session, after=1))["items"]
    assert [entry["kind"] for entry in group] == ["tool_call"] * 3 + ["tool_result"] * 3
    assert not group[0]["content_complete"] and not event["content_complete"]
    stored = await api.content(group[0]["content"][-1]["reference"]["url"])
    assert json.loads(stored["arguments"]) == writes[0]
    assert (await api.content(event["reference"]["url"])).keys() == {"result", "trace"}
