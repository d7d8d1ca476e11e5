"""Replies that the provider refuses, filters or has no room to finish."""

import json

import pytest

from tests.support.model import PROFILES, obliging

TOUCH = ("write", '{"path": "ran", "content": "x"}', "call_0")


@pytest.fixture(params=PROFILES)
async def anywhere(request, api, model, workspace):
    await api.use_model(model.url, **PROFILES[request.param])
    return await api.create(workspace)


async def turn_of(session, text):
    return (await session.settled(await session.send(text)))["turn"]


def first_then_obliging(model, script):
    async def once(request):
        model.script = obliging
        await script(request)

    model.script = once


async def test_no_call_of_a_filtered_reply_runs_and_the_session_goes_on(anywhere, model, workspace):
    async def filtered(request):
        await request.think("Hm.")
        await request.text("Here is how")
        await request.begin_call(*TOUCH)
        await request.finish("content_filter", {"prompt_tokens": 70, "completion_tokens": 30})

    first_then_obliging(model, filtered)
    turn = await turn_of(anywhere, "go")
    assert not (workspace / "ran").exists()
    assert (turn["state"], turn["outcome"]["code"]) == ("failed", "content_filtered")
    assert await anywhere.transcript() == [("user", "go"), ("assistant", "Here is how")]
    spent = (await anywhere.read())["spent"]["session"]
    assert (spent["requests"], spent["prompt_tokens"], spent["completion_tokens"]) == (1, 70, 30)

    assert (await turn_of(anywhere, "something else"))["state"] == "completed"
    assert "Here is how" not in json.dumps(model.requests[-1].body)


async def test_a_refusal_with_no_text_fails_the_run(creche, api, model):
    model.script = lambda request: request.finish("content_filter")
    run = await creche.start("run", "go")
    await run.ended()
    assert (run.status, run.out, len(model.requests)) == (1, "", 1)
    assert "content_filtered" in run.err and "Rephrase" in run.err


async def test_a_parent_is_told_that_its_refused_child_did_not_finish(session, model):
    await session.spawn("child")
    request = await model.asked("child")
    await request.deltas({"refusal": "I will not."})
    await request.finish()
    told = (await model.asked()).said("user")[-1]
    assert "did not finish" in told and "refused" in told and "I will not." in told


async def test_a_refusal_is_not_taken_for_a_summary(session, model):
    async def will_not_summarise(request):
        await request.deltas({"content" if request.has_tools else "refusal": "I will not."})
        await request.finish()

    model.script = will_not_summarise
    for number in range(4):
        await turn_of(session, f"topic{number} " + "word " * 800)
    result = (await session.compact()).json
    assert (result["state"], result["failure"]["code"]) == ("failed", "content_filtered")
    await turn_of(session, "next")
    assert model.requests[-1].said("user")[0].startswith("topic0")


async def out_of_room(request):
    await request.text("It begins")
    await request.begin_call(*TOUCH)
    await request.finish("model_context_window_exceeded")


@pytest.fixture
async def claude(api, model, workspace):
    await api.use_model(model.url, **PROFILES["messages"])
    return await api.create(workspace)


async def test_a_reply_that_runs_into_the_windows_end_is_asked_for_after_a_compaction(
    claude, model, workspace
):
    model.script = lambda request: request.answer("ok" if request.has_tools else "SUMMARY")
    for number in range(4):
        await turn_of(claude, f"topic{number} " + "word " * 800)
    model.script = None
    input_id = await claude.send("go")
    await out_of_room(await model.asked())
    summary = await model.asked()
    assert not summary.has_tools
    await summary.answer("SUMMARY")
    again = await model.asked()
    assert "SUMMARY" in again.said("user")[0]
    await again.answer("The whole answer.")
    turn = (await claude.settled(input_id))["turn"]
    assert (turn["state"], turn["outcome"]) == ("completed", None)
    assert (await claude.transcript())[-1] == ("assistant", "The whole answer.")
    assert not (workspace / "ran").exists()


async def test_with_nothing_to_compact_it_fails_and_keeps_what_was_said(claude, model):
    model.script = out_of_room
    await claude.patch({"selection": {"extensions": {"rolling": False}}})
    input_id = await claude.send("go")
    await claude.until(lambda read: read["last_turn"] or len(model.requests) > 2)
    assert len(model.requests) == 1
    assert (await claude.settled(input_id))["turn"]["outcome"]["code"] == "provider_overflow"
    assert await claude.transcript() == [("user", "go"), ("assistant", "It begins")]
