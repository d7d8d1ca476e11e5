"""What a client can learn of a session's requests, their cost, and their provider's limits."""

import pytest

from owners.runtime import contexts
from tests.support.model import PROFILES, obliging

HOUR_MS = 3_600_000


async def test_reading_the_context_prepares_nothing(session, model):
    summary = await session.context()
    assert (summary["state"], summary["snapshot_id"], summary["sections"]) == ("pending", None, [])
    assert summary["reason"] and model.requests == []
    assert (await session.context(view="requests"))["items"] == []


async def test_a_snapshot_is_the_request_that_was_sent_and_pages_until_it_is_replaced(
    api, session, model
):
    model.listed_window, text = 200_000, "é😀" * 20_000
    await session.send(text)
    request = await model.asked()
    summary = await session.context()
    assert (summary["protocol"], summary["context_window_tokens"]) == ("chat_completions", 200_000)
    assert summary["compaction"]["status"] == "not_needed"
    pinned, whole = {"view": "section", "snapshot_id": summary["snapshot_id"]}, {}
    for section in summary["sections"]:
        pages = [
            (await session.context(**pinned, section_id=section["id"], page=page))["text"]
            for page in range(section["page_count"])
        ]
        whole[section["id"]] = "".join(pages)
        assert len(whole[section["id"]].encode()) == section["utf8_bytes"]
    assert (whole["instructions"], whole["history"]) == (
        request.said("system")[0],
        f"## user\n{text}",
    )
    assert await session.context() == summary

    path, first = f"{session.path}/context", pinned | {"section_id": "history", "page": 0}
    for query, status in ((pinned, 400), (first | {"limit": 1}, 400), (first | {"page": 9}, 404)):
        assert (await api.request("GET", path, **query)).status == status
    await request.call(("read", {"path": "."}))
    await model.asked()
    assert (await api.request("GET", path, **first)).code == (410, "context_changed")


async def test_only_so_many_snapshots_are_held(api, session, model, workspace, monkeypatch):
    monkeypatch.setattr(contexts, "SNAPSHOTS_MAX", 1)
    await api.use_model(model.url, **PROFILES["messages"])
    other = await api.create(workspace)
    for member in (session, other):
        await member.send("hi")
        await model.asked()
    assert (await session.context())["state"] == "pending"
    summary = await other.context()
    assert (summary["provider"], summary["protocol"]) == ("anthropic", None)


async def test_every_attempt_leaves_a_record_without_its_body(
    daemon, api, session, model, quick_retries
):
    await api.use_model(model.url, api_key="sk-hush-hush")
    input_id = await session.send("private words")
    await (await model.asked()).refuse(503, "busy, sk-hush-hush")
    request = await model.asked()
    await request.text("ok")
    await request.finish(usage={"prompt_tokens": 900, "completion_tokens": 1})
    run_id = (await session.settled(input_id))["turn"]["id"]
    await daemon.restart()

    first = await session.context(view="requests", limit=1)
    second = await session.context(view="requests", limit=1, next=first["next"])
    assert second == await session.context(view="requests", after=1)
    (failed,), (served,) = first["items"], second["items"]
    assert (failed["outcome"], failed["http_status"], failed["run_id"]) == ("failed", 503, run_id)
    assert (failed["prompt_tokens"]["observed"], served["prompt_tokens"]["observed"]) == (None, 900)
    assert served["prompt_tokens"]["estimated"] not in (None, 900)
    assert (served["transcript_positions"], served["head_hash"]) == ([1], failed["head_hash"])
    assert "private words" not in str(first) and "hush" not in str(first)
    assert (await session.read())["spent"]["session"]["requests"] == 1


async def test_a_session_and_its_family_know_their_tokens_and_cost(api, model, workspace):
    async def metered(request):
        await request.text("ok")
        await request.finish(usage={"prompt_tokens": 1000, "completion_tokens": 100})

    model.script = metered
    parent = await api.create(workspace, model="gpt-4o")
    child = await parent.spawn("a", model="nobody-prices-this")
    spent = (await parent.until(lambda read: read["last_turn"]))["spent"]
    assert spent["session"]["cost_usd"] == pytest.approx(1000 * 2.5e-6 + 100 * 10e-6)
    assert (spent["session"]["prompt_tokens"], spent["family"]["prompt_tokens"]) == (1000, 2000)
    assert (spent["family"]["cost_usd"], spent["family"]["unpriced_requests"]) == (
        spent["session"]["cost_usd"],
        1,
    )
    assert (await child.read())["spent"]["session"]["cost_usd"] is None


@pytest.fixture
async def limited(session, model, monkeypatch):
    """An input whose turn has run a tool, and then met a limit that lifts in five hours."""
    monkeypatch.setattr("owners.session.turn.waiting.LOOK_AGAIN_SECONDS", 0.01)
    input_id = await session.send("go")
    await (await model.asked()).call(("shell", {"command": "echo x >> ran"}))
    await (await model.asked()).refuse(429, "You have hit your limit", {"Retry-After": "18000"})
    await waiting(session)
    return input_id


async def waiting(session):
    return await session.until(lambda read: read["status"]["blocking_reason"])


@pytest.mark.parametrize("meanwhile", ["nothing", "restart", "crash"])
async def test_work_waits_visibly_for_a_limit_to_lift_and_resumes_by_itself(
    daemon, session, model, workspace, limited, meanwhile
):
    later = await session.send("and this")
    daemon.clock.offset_ms = 4 * HOUR_MS
    if meanwhile != "nothing":
        await getattr(daemon, meanwhile)()
    reason = (await waiting(session))["status"]["blocking_reason"]
    assert reason["code"] == "usage_limit" and "You have hit your limit" in reason["detail"]
    assert (await session.input(limited))["turn"]["state"] == "running"
    assert len(model.requests) == 2

    daemon.clock.offset_ms = 5 * HOUR_MS
    request = await model.asked()
    assert request.said("user")[-1] == "and this"
    await request.answer("done")
    assert (await session.settled(limited))["turn"] == (await session.settled(later))["turn"]
    assert (await session.input(limited))["turn"]["state"] == "completed"
    assert (workspace / "ran").read_text() == "x\n"


async def test_a_limit_that_lifts_while_the_daemon_is_down_needs_no_client(daemon, model, limited):
    await daemon.stop()
    daemon.clock.offset_ms = 6 * HOUR_MS
    await daemon.start()
    assert (await model.asked()).said("user") == ["go"]


async def test_the_wait_for_a_limit_can_be_interrupted(daemon, session, model, limited):
    await daemon.restart()
    await session.interrupt()
    assert (await session.settled(limited))["turn"]["state"] == "interrupted"
    model.script = obliging
    assert (await session.settled(await session.send("hi")))["turn"]["state"] == "completed"


async def test_the_latest_rate_limits_show_as_quota_with_their_history(daemon, api, session, model):
    assert (await api.get("/server"))["quota"] == []
    for remaining in (75, 0):
        input_id = await session.send("hi")
        request = await model.asked()
        request.reply_headers = {
            "x-ratelimit-limit-requests": "100",
            "x-ratelimit-remaining-requests": str(remaining),
            "x-ratelimit-reset-requests": "6m0s",
            "x-ratelimit-remaining-tokens": "5",
        }
        await request.answer("ok")
        await session.settled(input_id)
    await daemon.restart()
    latest = {quota["limit_id"]: quota for quota in (await api.get("/server"))["quota"]}
    assert {name: quota["used_percent"] for name, quota in latest.items()} == {
        "requests": 100,
        "tokens": None,
    }
    assert latest["requests"]["resets_at"] > latest["requests"]["observed_at"]
    first = (await api.get("/server", include="quota_history", limit=3))["quota_history"]
    rest = (await api.get("/server", include="quota_history", limit=3, next=first["next"]))[
        "quota_history"
    ]
    assert [quota["sequence"] for quota in first["items"] + rest["items"]] == [4, 3, 2, 1]
    assert rest["items"][0]["used_percent"] == 25


async def test_a_field_that_a_server_refused_is_not_sent_to_it_again(session, model):
    async def old_server(request):
        refuses = "stream_options" in request.body
        await (
            request.refuse(400, "Unknown field stream_options") if refuses else obliging(request)
        )

    model.script = old_server
    for _ in range(2):
        assert (await session.settled(await session.send("hi")))["turn"]["state"] == "completed"
    assert len(model.requests) == 3


async def test_a_session_that_waits_for_a_limit_can_be_deleted_but_not_moved(
    session, limited, elsewhere
):
    assert (await session.move(elsewhere)).code == (409, "session_busy")
    assert (await session.delete("subtree")).json["state"] == "complete"
    assert (await session.input(limited))["turn"]["state"] == "interrupted"
