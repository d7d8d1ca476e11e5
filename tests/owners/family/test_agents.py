"""Agents that hand work to other agents."""

import pytest

from owners.session.records import mail
from tests.support.api import new_id


def spawn(name, task=None):
    return "spawn_agent", {"name": name, "task": task or name}


async def step(model, about, *calls):
    """Answer that agent's request with calls. Returns its next request, and their results."""
    await (await model.asked(about)).call(*calls)
    request = await model.asked(about)
    return request, request.said("tool")[-len(calls) :]


@pytest.fixture
async def child(session, model):
    """A child named `a` whose first request is unanswered, under a parent that has gone idle."""
    input_id = await session.send("boss")
    request, _ = await step(model, "boss", spawn("a"))
    await request.answer("Delegated.")
    await session.settled(input_id)
    return (await session.children())["a"]


async def test_a_cell_splits_a_job_while_a_client_follows_the_family_on_one_stream(
    api, session, model
):
    code = (
        "import asyncio\n"
        "for name in 'abc': await spawn_agent(name, 'part ' + name)\n"
        "print(sum(map(int, await asyncio.gather(*map(wait_agent, 'abc')))))"
    )
    async with api.stream("/sessions", family_id=session.id) as stream:
        input_id = await session.send("boss")
        await (await model.asked("boss")).call(("python", {"code": code}))
        parts = [await model.asked(f"part {name}") for name in "abc"]
        for request, answer in zip(reversed(parts), ("1", "20", "300"), strict=True):
            await request.answer(answer)
        request = await model.asked("boss")
        assert (request.said("tool"), request.said("user")) == (["321\n"], ["boss"])
        await request.answer("It is 321.")
        await session.settled(input_id)

        family = {session.id, *(child.id for child in (await session.children()).values())}
        heard, letters = set(), []
        while heard != family or len(letters) < 3:
            for event in (await stream.batch())["events"]:
                heard |= {event["data"]["session_id"]} if event["type"] == "activity" else set()
                letters += [event["data"]] if event["type"] == "mail" else []
    assert sorted(letter["bytes"] for letter in letters) == [1, 2, 3]
    assert sorted(await session.mail()) == [
        ("unreviewed", "a", "300"),
        ("unreviewed", "b", "20"),
        ("unreviewed", "c", "1"),
    ]
    assert len(model.requests) == 5


async def test_a_silent_childs_last_answer_wakes_its_parent(session, child, model):
    request = await model.asked("a")
    assert "Task from your parent" in request.said("user")[0]
    (task,) = await child.entries()
    assert (task["turn_type"], task["mail"]["sender_session_id"]) == ("agent", session.id)
    async with session.watch() as watch:
        await request.answer("Found it: é")
        note = await watch.until("note")
        told = (await model.asked("boss")).said("user")[-1]
    assert told == f"[Outcome from agent a, {child.id}]\nFound it: é"
    assert (note["mail"]["kind"], note["mail"]["bytes"]) == ("unreviewed", 12)
    assert note["mail"]["receiver_session_id"] == session.id


@pytest.mark.parametrize(
    ("interim", "expected"),
    [
        (False, [("result", "a", "42")]),
        (True, [("message", "a", "42"), ("unreviewed", "a", "Bye.")]),
    ],
)
async def test_a_child_that_replies_is_not_forwarded_too(session, child, model, interim, expected):
    tell = ("message_agent", {"to": "parent", "text": "42", "interim": interim})
    request, _ = await step(model, "a", tell)
    woken = await model.asked("boss")
    await request.answer("Bye.")
    await child.idle()
    await woken.call(("list_agents", {}))
    assert (await model.asked("boss")).said("tool")[-1] == f"a, {child.id}: idle"
    assert await session.mail() == expected


@pytest.mark.parametrize("how", ["failed", "interrupted"])
async def test_a_parent_is_told_which_child_did_not_finish_and_why(session, child, model, how):
    request = await model.asked("a")
    await (request.refuse(400, "no such model") if how == "failed" else child.interrupt())
    woken = await model.asked("boss")
    told = woken.said("user")[-1]
    assert child.id in told and how in told and ("no such model" in told) == (how == "failed")
    await woken.call(("wait_agent", {"name": "a"}))
    assert how in (await model.asked("boss")).said("tool")[-1]


async def test_a_parent_is_told_of_a_task_that_was_cancelled_before_it_began(
    session, model, workspace
):
    workspace.rmdir()
    child = await session.spawn("a", initial_input_id=(task_id := new_id()))
    await child.until(
        lambda read: read["status"]["blocking_reason"] and not read["status"]["run_id"]
    )
    await child.cancel(task_id)
    await session.until(lambda read: read["status"]["blocking_reason"])
    workspace.mkdir()
    assert "cancelled before it began" in (await model.asked()).said("user")[0]


async def test_a_child_reports_only_when_its_own_children_have(session, child, model):
    request, _ = await step(model, "a", spawn("grand"))
    await request.answer("Waiting for grand.")
    await child.idle()
    await (await model.asked("grand")).answer("7")
    await (await model.asked("a")).answer("It is 7.")
    await model.asked("boss")
    assert await session.mail() == [("unreviewed", "a", "It is 7.")]


async def test_an_interrupted_parents_children_go_on_in_plain_sight(api, session, model):
    input_id = await session.send("boss")
    await (await model.asked("boss")).call(spawn("a"), ("wait_agent", {"name": "a"}))
    request = await model.asked("a")
    await session.until(lambda read: [p["phase"] for p in read["current_progress"]] == ["running"])
    await session.interrupt()
    assert (await session.settled(input_id))["turn"]["state"] == "interrupted"
    (row,) = (await api.get("/sessions", parent_id=session.id))["items"]
    assert row["status"]["phase"] == "generating"
    await request.answer("still done")
    assert (await model.asked("boss")).said("user")[-1].endswith("still done")


async def test_a_result_that_a_failed_cell_collected_is_still_shown(session, child, model):
    await session.send("collect")
    await (await model.asked("boss")).call(("python", {"code": "await wait_agent('a'); 1 / 0"}))
    await (await model.asked("a")).answer("precious")
    assert (await model.asked("boss")).said("user")[-1].endswith("precious")


async def test_a_wait_can_time_out_without_harm(session, child, model):
    await session.send("check")
    _, results = await step(
        model, "boss", ("wait_agent", {"name": "a", "timeout_ms": 1}), ("list_agents", {})
    )
    assert "still working" in results[0] and results[1].endswith(": working")


async def test_mail_reaches_a_busy_agent_at_its_next_step_and_a_sibling_by_name(
    session, child, model
):
    busy = await model.asked("a")
    await session.send("more")
    request, _ = await step(
        model, "boss", spawn("b"), ("message_agent", {"to": "a", "text": "hurry"})
    )
    await step(model, "b", ("message_agent", {"to": "a", "text": "psst"}))
    await busy.call(("list_agents", {}))
    busy = await model.asked("a")
    assert [text.split("\n")[1] for text in busy.said("user")[1:]] == ["hurry", "psst"]
    await busy.answer("done")
    await child.idle()
    await request.call(
        ("wait_agent", {"name": "a"}), ("message_agent", {"to": "a", "text": "again"})
    )
    await (await model.asked("boss")).call(("wait_agent", {"name": "a"}))
    await (await model.asked("a")).answer("done again")
    assert (await model.asked("boss")).said("tool")[-3:] == ["done", "Sent.", "done again"]


async def test_cancelling_stops_a_child_without_waking_anyone(session, child, model):
    cut = await model.asked("a")
    await session.send("stop it")
    request, _ = await step(model, "boss", ("cancel_agent", {"name": "a"}))
    await cut.hung_up.wait()
    await child.idle()
    await request.call(("wait_agent", {"name": "a"}))
    assert "cancelled" in (await model.asked("boss")).said("tool")[-1]
    assert await session.mail() == []


async def test_closing_ends_a_subtree_keeps_its_history_and_frees_its_name(
    session, child, model, gate
):
    await (await model.asked("a")).call(spawn("grand"), ("shell", {"command": gate.command}))
    await gate.reached()
    grandchild, below = (await child.children())["grand"], await model.asked("grand")
    waiting = await child.send("waiting")
    await session.send("close it")
    tell = ("message_agent", {"to": "a", "text": "hello?"})
    _, results = await step(model, "boss", ("close_agent", {"name": "a"}), tell, spawn("a", "anew"))
    await gate.deserted()
    await below.hung_up.wait()
    assert "closed" in results[1] and "Started" in results[2]
    assert (await child.input(waiting))["delivery"] == "cancelled"
    for member in (child, grandchild):
        assert (await member.read())["closed"] and await member.entries()
        assert (await member.put(new_id(), "more")).code == (409, "session_closed")
    assert await session.mail() == []


async def test_an_agent_has_power_over_its_own_children_only(api, session, child, model, workspace):
    stranger = await api.create(workspace)
    _, results = await step(
        model,
        "a",
        ("close_agent", {"name": session.id}),
        ("cancel_agent", {"name": "parent"}),
        ("message_agent", {"to": stranger.id, "text": "hi"}),
        ("message_agent", {"to": "parent", "text": "hi", "sender_id": stranger.id}),
        ("message_agent", {"to": "parent", "text": " "}),
        spawn("two\nlines"),
    )
    told = [
        "no child",
        "no child",
        "no parent, child or sibling",
        "unknown",
        "holds 1 to",
        "one line",
    ]
    assert all(words in result for words, result in zip(told, results, strict=True))


async def test_limits_are_refused_in_words_that_a_model_can_act_on(session, model, monkeypatch):
    monkeypatch.setattr(mail, "UNDELIVERED_LETTERS_MAX", 1)
    await session.send("boss")
    request, results = await step(model, "boss", *(spawn(f"n{n}.") for n in range(13)))
    assert "12 open children" in results[-1] and len(await session.children()) == 12
    await model.asked("n1.")
    await request.call(*[("message_agent", {"to": "n1.", "text": "hi"})] * 2)
    assert "unread messages" in (await model.asked("boss")).said("tool")[-1]
    await step(model, "n0.", spawn("second"))
    await step(model, "second", spawn("third"))
    assert "3 deep" in (await step(model, "third", spawn("fourth")))[1][0]


async def test_a_family_is_outstanding_without_a_gap_until_the_last_result_is_answered(
    api, session, child, model, hold
):
    async def outstanding():
        rows = (await api.get("/sessions", family_id=session.id))["items"]
        return [row["id"] for row in rows if row["outstanding"]]

    assert await outstanding() == [child.id] and (await child.read())["outstanding"]
    waking = hold("turn.consume")
    await (await model.asked("a")).answer("done")
    await waking.reached()
    assert await outstanding() == [session.id]
    waking.release()
    await (await model.asked("boss")).answer("Thanks.")
    assert not (await session.idle())["outstanding"]
    assert await outstanding() == []


@pytest.mark.parametrize("passing_on", ["message_agent('parent', text)", "spawn_agent('b', text)"])
async def test_a_secret_that_a_cell_has_read_is_not_passed_on(api, model, workspace, passing_on):
    await api.use_model(model.url, api_key="sk-hush-hush")
    (workspace / "config").write_text("key=sk-hush-hush")
    await (await api.create(workspace)).spawn("a")
    await step(
        model, "a", ("python", {"code": f"text = open('config').read(); await {passing_on}"})
    )
    assert (await model.asked()).said("user")[-1].endswith("key=[secret withheld by creche]")


async def test_a_result_whose_commit_was_in_doubt_still_wakes_the_parent(child, model, doubt):
    doubt("turn.end")
    await (await model.asked("a")).answer("42")
    assert (await model.asked("boss")).said("user")[-1].endswith("42")


async def test_a_closing_whose_commit_was_in_doubt_still_stops_the_child(
    session, child, model, doubt
):
    working = await model.asked("a")
    await session.send("close it")
    doubt("child.close")
    await step(model, "boss", ("close_agent", {"name": "a"}))
    await working.hung_up.wait()


async def test_later_chatter_does_not_displace_a_result(session, child, model):
    working = await model.asked("a")
    await session.send("more")
    boss, _ = await step(model, "boss", spawn("b"))
    await step(model, "b", ("message_agent", {"to": "a", "text": "by the way"}))
    await working.call(("message_agent", {"to": "parent", "text": "42"}))
    await (await model.asked("a")).answer("Bye.")
    await child.idle()
    await boss.call(("wait_agent", {"name": "a"}))
    assert (await model.asked("boss")).said("tool")[-1] == "42"


async def test_an_old_result_does_not_answer_cancelled_work(child, model):
    await (await model.asked("a")).answer("first answer")
    again = ("message_agent", {"to": "a", "text": "second task"})
    _, results = await step(
        model, "boss", again, ("cancel_agent", {"name": "a"}), ("wait_agent", {"name": "a"})
    )
    assert "cancelled" in results[-1]


async def test_a_cancelled_turn_that_ends_late_is_no_failure_of_the_next_work(
    session, child, model, hold
):
    await model.asked("a")
    await session.send("redo")
    ending = hold("turn.end")
    again = ("message_agent", {"to": "a", "text": "second task"})
    boss, _ = await step(model, "boss", ("cancel_agent", {"name": "a"}), again)
    ending.release()
    await (await model.asked("a")).answer("second answer")
    await boss.call(("wait_agent", {"name": "a"}))
    await model.asked("boss")
    assert await session.mail() == [("unreviewed", "a", "second answer")]


async def test_a_job_that_ends_as_its_session_is_closed_wakes_nobody(
    session, child, model, hold, gate
):
    await step(model, "a", ("shell", {"command": gate.command, "background": True}))
    note = hold("inbox.note")
    await gate.reached()
    gate.open()
    await note.reached()
    await session.send("close it")
    await step(model, "boss", ("close_agent", {"name": "a"}))
    note.release()
    while (await session.api.get("/sessions", parent_id=session.id))["items"][0]["status"][
        "run_id"
    ]:
        pass
    assert not (await child.read())["outstanding"]
