"""Listing, following, stopping, copying, finding and deleting sessions from the command line."""

import json
import os
import re

from tests.support.api import Session, new_id
from tests.support.cli import TERMINAL, spawn
from tests.support.model import obliging

HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b2Jboo"


async def say(session, text):
    await session.settled(await session.send(text))


def is_inert(text):
    return not re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", text)


async def test_families_are_trees_whose_ids_are_enough_to_name_each(creche, api, model, workspace):
    stem = new_id()[:-4]
    old, root = [
        api.created(await api.put_session(stem + end, workspace, name=name))
        for end, name in (("a000", "Old"), ("b000", "Root"))
    ]
    parser = await root.spawn("parser")
    await parser.spawn("lexer")
    await root.spawn("printer")
    await model.asked("lexer")
    rows = [line.split(None, 1) for line in (await creche("sessions")).out.splitlines()[1:]]
    names = [re.search(r"[│├└ ─]*\w+$", rest)[0].lstrip() for _, rest in rows]
    assert names == ["Root", "├─ Parser", "│  └─ Lexer", "└─ Printer", "Old"]
    assert (rows[0][0], rows[4][0]) == (stem + "b", stem + "a")
    assert [rows[n][1].split()[0] for n in (0, 2, 4)] == ["waiting", "working", "idle"]

    family = await creche.json("sessions", rows[2][0])
    assert [row["name"] for row in family["sessions"]] == ["Root", "Parser", "Lexer", "Printer"]
    assert (await creche.json("sessions", "-n", "1"))["more"]
    await old.patch({"preferences": {"archived": True}})
    assert not (await creche.json("sessions", "-n", "1"))["more"]
    assert len((await creche.json("sessions", "--all"))["sessions"]) == 5
    assert (await creche.json("sessions", "-C", "gone"))["sessions"] == []


async def test_looking_and_completing_start_no_daemon(creche):
    assert await creche.json("sessions") == {"sessions": [], "more": False}
    tab = {"_CRECHE_COMPLETE": "bash_complete", "COMP_WORDS": "creche attach ", "COMP_CWORD": "2"}
    completed = await creche(**tab)
    assert (completed.status, completed.out.strip(), completed.err) == (0, "", "")
    assert not creche.home.root.exists()


async def test_a_guess_at_the_command_line_is_pointed_the_right_way(creche):
    task = await creche("fix the test")
    assert task.status == 2 and "creche run 'fix the test'" in task.err
    assert "creche backup /mnt" in (await creche("help", "backup")).out
    assert not creche.home.root.exists()


async def test_a_session_is_completed_with_its_name(creche, api, workspace):
    session = await api.create(workspace, name="The lexer")
    for line in ("creche run -s", "creche -s"):
        typed = {"COMP_WORDS": f"{line} {session.id[:4]}", "COMP_CWORD": str(len(line.split()))}
        completed = await creche(_CRECHE_COMPLETE="zsh_complete", **typed)
        assert completed.out.splitlines() == ["plain", session.id, "The lexer"]
    assert "_CRECHE_COMPLETE=fish_complete" in (await creche("completion", "fish")).out


async def test_detached_work_is_joined_by_a_message_and_followed_to_its_answer(creche, api, model):
    session_id = (await creche("run", "--detach", "begin")).out.strip()
    first = await model.asked()
    attached = await creche.start("attach", session_id[:13])
    await attached.says("You: begin")
    sent = await creche.json("send", session_id, "and this")
    assert sent["state"] == "pending"
    await first.call(spawn("helper"))
    await (await model.asked("begin")).answer("Delegated.")
    await attached.says("Waiting for sub-agents: helper")
    await (await model.asked("helper")).answer("Helped.")
    await (await model.asked("begin")).answer(f"Done. {HOSTILE}")
    await attached.ended()
    assert (attached.status, attached.out) == (0, "Done. 2Jboo\n")
    assert attached.err.count("You: and this") == attached.err.count("Delegated.") == 1
    assert is_inert(attached.err)
    late = await creche.json("attach", session_id)
    assert (late["state"], late["answer"]) == ("completed", f"Done. {HOSTILE}")


async def test_ctrl_c_only_detaches(creche, session, model):
    sent = await session.send("begin")
    request = await model.asked()
    attached = await creche.start("attach", session.id)
    await attached.says("You: begin")
    attached.ctrl_c()
    assert (await attached.ended()).status == 130
    await request.answer("Finished.")
    assert (await session.settled(sent))["turn"]["state"] == "completed"


async def test_an_attached_command_outlives_a_new_token_and_ends_with_its_session(
    creche, session, model
):
    model.script = obliging
    await say(session, "one")
    attached = await creche.start("attach", "--follow", session.id)
    await attached.says("Used so far")
    assert await creche.json("token", "--rotate") == {"rotated": True}
    assert (await session.api.request("GET", "/server")).status == 401
    await creche("send", session.id, "two")
    await attached.says("You said: two")
    await creche("rm", "--yes", "--force", session.id)
    await attached.ended()
    assert attached.out == "You said: one\nYou said: two\n" and "deleted" in attached.err


async def test_continue_takes_the_latest_session_of_this_folder(creche, session, model, elsewhere):
    model.script = obliging
    refused = await creche("run", "--continue", "hi", cwd=elsewhere)
    assert refused.status == 1 and f"no session in {elsewhere}" in refused.err
    latest = await session.api.create((await session.read())["workspace"])
    await session.api.create(elsewhere)
    assert (await creche.json("run", "--continue", "hi"))["session_id"] == latest.id


async def test_interrupt_brings_a_whole_family_to_rest(creche, session, model):
    await session.send("boss")
    await model.asked("boss")
    child = await session.spawn("helper")
    await model.asked("helper")
    waiting = await session.send("later")
    alone = await creche.json("interrupt", "--only", session.id)
    assert (alone["interrupted"], alone["withdrawn"]) == ([session.id], [waiting])
    assert (await child.read())["status"]["run_id"]

    assert child.id in (await creche.json("interrupt", session.id))["interrupted"]
    rows = (await session.api.get("/sessions", family_id=session.id))["items"]
    assert [row["outstanding"] for row in rows] == [False, False]
    assert (await creche("interrupt", session.id)).out == "Nothing was running.\n"
    late = await creche("attach", child.id)
    assert late.status == 1 and "was interrupted" in late.err


async def test_a_fork_ends_where_it_is_asked_to(creche, api, session, model):
    model.script = obliging
    assert "no message to copy" in (await creche("fork", session.id)).err
    await say(session, "one")
    await say(session, "two")
    whole = Session(api, (await creche("fork", session.id)).out.strip())
    assert await whole.transcript() == await session.transcript()
    early = await creche.json("fork", session.id, "--at", "2", "--name", "Early")
    early = Session(api, early["session_id"])
    assert await early.transcript() == [("user", "one"), ("assistant", "You said: one")]
    assert (await early.read())["name"] == "Early"
    assert "ends at 4" in (await creche("fork", session.id, "--at", "5")).err


async def test_rm_deletes_nothing_that_was_not_agreed(creche, api, session, model, workspace):
    idle = await api.create(workspace)
    child = await session.spawn("helper")
    await model.asked("helper")
    assert (await creche("rm", idle.id)).status == 2
    assert "--force" in (await creche("rm", "-y", idle.id, session.id)).err
    for answer in ("", "y"):
        assert idle.id in await api.listed()
        asking = await creche.on_terminal("rm", idle.id)
        await asking.says("[y/N]")
        await asking.type(answer)
        await asking.ended()
    assert await api.listed() == [session.id]
    gone = await creche.json("rm", "-y", "--force", child.id, session.id)
    assert gone == {"deleted": [session.id, child.id], "failed": []}
    assert await api.listed(scope="all") == []


async def test_search_shows_where_and_no_name_or_hit_drives_the_terminal(creche, session, model):
    model.script = obliging
    await say(session, f"flaky {HOSTILE} login")
    found = await creche("search", "login", "flaky")
    heading, answer, question = found.out.splitlines()
    assert heading.startswith(session.id[:13]) and answer.split()[:2] == ["2", "agent"]
    assert question.split() == ["1", "you", "flaky", "2Jboo", "login"]
    latest = await creche.json("search", "flaky", "-n", "1")
    assert [hit["position"] for hit in latest["hits"]] == [2] and latest["more"]
    assert (await creche("search", "absent")).status == 1
    for arguments in (["sessions"], ["export", session.id], ["attach", session.id]):
        shown = await creche(*arguments, streams={"stdout": TERMINAL}, NO_COLOR="1")
        assert "flaky" in shown.screen and is_inert(shown.screen + shown.err + found.out)


async def test_a_closed_pipe_ends_a_command_quietly(creche, session):
    for arguments in (["attach", "-f", session.id, "--json"], ["logs", "-f"], ["sessions"]):
        reader, writer = os.pipe()
        os.close(reader)
        ended = await creche(*arguments, streams={"stdout": writer})
        os.close(writer)
        assert ended.status == 0 and "rror" not in ended.err


async def test_an_attached_script_is_told_of_an_approval(creche, api, model):
    model.script = obliging
    run = await creche.json("run", "-d", "--ask", '@shell {"command": "echo ran"}')
    attached = await creche.start("attach", "--json", run["session_id"])
    await attached.says("Waiting for one of these")
    assert " asking " in (await creche("sessions")).out
    await creche("approve", re.search(r"creche approve (\S+)", attached.err)[1])
    waiting, ending = map(json.loads, (await attached.ended()).out.splitlines())
    assert waiting["event"] == "approval_waiting" and "ran" in ending["answer"]
