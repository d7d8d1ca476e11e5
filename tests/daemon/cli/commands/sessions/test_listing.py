"""`creche sessions` and `search`."""

import re

from tests.support.api import new_id
from tests.support.cli import TERMINAL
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
