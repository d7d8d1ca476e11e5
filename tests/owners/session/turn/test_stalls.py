"""A turn that is getting nowhere is told so, and then ends as a failure."""

import pytest

from owners.session.turn import stalls
from owners.session.turn.stalls import Step


@pytest.mark.parametrize("empty_replies", [2, 3])
async def test_an_empty_reply_is_asked_for_again_but_not_for_ever(session, model, empty_replies):
    async def script(request):
        await request.answer("Done." if len(model.requests) > empty_replies else " ")

    model.script = script
    turn = (await session.settled(await session.send("go")))["turn"]
    assert len(model.requests) == 3 and "was empty" in model.requests[-1].said("user")[-1]
    assert (turn["outcome"] or {}).get("code") == ("empty_reply" if empty_replies == 3 else None)
    assert turn["state"] == ("failed" if empty_replies == 3 else "completed")


async def test_one_failing_call_is_warned_of_early_and_stopped_soon_after(session, model):
    model.script = lambda request: request.call(("shell", {"command": "echo in 0.$$s; false"}))
    turn = (await session.settled(await session.send("go")))["turn"]
    assert (turn["state"], turn["outcome"]["code"]) == ("failed", "going_in_circles")
    warned = ["repeating the same" in str(request.said("user")) for request in model.requests]
    assert warned == [False] * 3 + [True] * 3


async def test_polling_that_makes_progress_goes_on(session, model):
    async def script(request):
        if len(model.requests) > 8:
            return await request.answer("Done.")
        return await request.call(("shell", {"command": "echo >> log; wc -l log; false"}))

    model.script = script
    assert (await session.settled(await session.send("go")))["turn"]["state"] == "completed"
    assert "note" not in dict(await session.transcript())


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ("xAbAbAb", stalls.WARNING),
        ("AbAbAbA", None),
        ("Abc" * 6, stalls.CIRCLES),
        ("AbAcAdAeAfAg", None),
        ("a" * 9, None),
        ("a" * 10, stalls.WARNING),
        ("a" * 30, stalls.CIRCLES),
    ],
)
def test_a_round_may_be_of_several_steps_and_one_that_succeeds_has_longer(steps, verdict):
    """A capital is a step that failed."""
    assert stalls.of_steps([Step(ord(each), each.isupper()) for each in steps]) == verdict


async def test_a_child_that_has_sent_its_result_may_say_no_more(session, model):
    child = await session.spawn("helper")
    await (await model.asked("helper")).call(("message_agent", {"to": "parent", "text": "42"}))
    await (await model.asked("helper")).answer("")
    assert (await child.until(lambda read: read["last_turn"]))["last_turn"]["state"] == "completed"
