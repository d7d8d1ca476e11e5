"""Seeing and answering approvals: during a run, and from another shell."""

import json
import signal

import pytest

from daemon.cli.render.approvals import visible
from tests.support.cli import delegating
from tests.support.model import obliging
from tests.support.policy import answer, awaited, set_policy, state_of

TOUCH = '@shell {"command": "touch made"}'
QUESTION = "Run it? [y/N"


async def waiting(api, workspace, model, tool, arguments):
    session = await api.create(workspace)
    await set_policy(session, approvals={"mode": "ask"})
    await session.send(session.id)
    await (await model.asked(session.id)).call((tool, arguments))
    return await awaited(session)


async def only_approval(api):
    (approval,) = (await api.get("/approvals"))["items"]
    return approval


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("naïve 日本 a < b", "naïve 日本 a < b"),
        ("a\x1b[2K\rb\tc", "a<U+001B>[2K<CR>b<tab>c"),
        ("\u202e\u2066\u200b\u2028\xa0", "<U+202E><U+2066><U+200B><U+2028><U+00A0>"),
        ("\u3164\ufe0f\U000e0041", "<U+3164><U+FE0F><U+E0041>"),
        ("<tab> <U+202E>", "<U+003C>tab> <U+003C>U+202E>"),
        ("name  ", "name<space><space>"),
    ],
)
def test_what_cannot_be_seen_is_spelled_out(text, shown):
    assert visible(text) == shown


async def test_a_call_is_listed_as_it_is_and_approved_by_a_prefix(creche, api, workspace, model):
    command = "touch made\n# \x1b[1A\u202eharmless"
    approval = await waiting(api, workspace, model, "shell", {"command": command})
    listed = (await creche("approvals")).out
    assert "     1 | touch made\n     2 | # <U+001B>[1A<U+202E>harmless\n" in listed
    assert approval["id"] in listed and str(workspace) in listed and "SANDBOX" not in listed
    assert "1 tool call waits" in (await creche("status")).out
    assert (await creche("approve", approval["id"][:13].upper())).status == 0
    await model.asked()
    assert (workspace / "made").exists()
    late = await creche("deny", approval["id"])
    assert late.status == 1 and "approved" in late.err


async def test_long_arguments_are_shown_whole_or_not_at_all(sandbox, creche, api, workspace, model):
    call = {"reason": "To tidy.", "command": "echo fine\n" * 3000 + "rm notes"}
    approval = await waiting(api, workspace, model, "shell_outside", call)
    listed = (await creche("approvals")).out
    assert "echo fine" not in listed and f"approvals show {approval['id']}" in listed
    *_, last, warning = (await creche("approvals", "show", approval["id"])).out.splitlines()
    assert last == "  3001 | rm notes" and "OUTSIDE THE SANDBOX" in warning and warning in listed
    (whole,) = (await creche.json("approvals"))["approvals"]
    assert whole["arguments"] == call


async def test_a_prefix_never_passes_to_a_later_call(creche, api, workspace, model):
    first = await waiting(api, workspace, model, "shell", {"command": "true"})
    assert (await creche("deny", first["id"], "--note", "Use make.")).status == 0
    assert "Use make." in (await model.asked()).messages[-1]["content"]
    second = await waiting(api, workspace, model, "shell", {"command": "false"})
    refused = await creche("approve", first["id"][:2])
    assert refused.status == 1 and first["id"] in refused.err and second["id"] in refused.err
    assert (await creche("approve", "")).status == 1
    assert await state_of(api, second) == "pending"


@pytest.mark.parametrize(
    ("typed", "told"), [("Y", None), ("", "denied"), ("n use make", "use make"), ("yes but", "but")]
)
async def test_a_terminal_is_asked_and_only_yes_approves(
    creche, api, model, workspace, typed, told
):
    model.script = obliging
    run = await creche.on_terminal("run", "--ask", TOUCH)
    await run.says(QUESTION)
    assert "1 | touch made" in run.screen
    await run.type(typed)
    assert (await run.ended()).status == 0
    assert (workspace / "made").exists() == (told is None)
    assert told is None or told in model.requests[-1].messages[-1]["content"]


async def test_a_yes_typed_before_the_question_does_not_count(creche, api, model):
    run = await creche.on_terminal("run", "--ask", "go")
    request = await model.asked()
    await run.type("yes")
    await run.says("yes")
    await request.call(("shell", {"command": "true"}))
    await run.says(QUESTION)
    assert (await answer(api, await only_approval(api), "deny")).status == 200
    await run.says("Denied by another client.")
    await (await model.asked()).answer("Very well.")
    assert (await run.ended()).status == 0


async def test_ctrl_c_at_the_question_withdraws_the_call(creche, api, model):
    model.script = obliging
    run = await creche.on_terminal("run", "--ask", TOUCH)
    await run.says(QUESTION)
    approval = await only_approval(api)
    run.ctrl_c()
    assert (await run.ended()).status == 130 and run.screen.count(QUESTION) == 1
    assert await state_of(api, approval) == "withdrawn"


async def test_a_childs_approval_is_told_once_and_as_json(creche, api, model):
    run = await delegating(creche, model, "a", options=["--ask", "--json"])
    await (await model.asked("a")).call(("shell", {"command": "true"}))
    await run.says("creche approve")
    approval = await only_approval(api)
    await answer(api, approval)
    await (await model.asked("a")).answer("done")
    await (await model.asked("boss")).answer("All done.")
    event, result = map(json.loads, (await run.ended()).out.splitlines())
    assert event == {"event": "approval_waiting", "approval": approval}
    assert result["answer"] == "All done." and "[a] waits for your answer" in run.err
    assert run.err.count(f"creche approve {approval['id']}") == 1


async def test_the_question_outlives_the_daemon(creche, model, workspace):
    model.script = obliging
    run = await creche.on_terminal("run", "--ask", TOUCH, OPENAI_BASE_URL=model.url)
    await run.says(QUESTION)
    creche.signal_daemon(signal.SIGKILL)
    await run.says("The daemon is back.")
    await run.type("y")
    assert (await run.ended()).status == 0 and (workspace / "made").exists()
