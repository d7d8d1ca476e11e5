"""The options that commands share, and their completion."""

import click
import pytest

from daemon.cli.options import COUNT, DOLLARS, DURATION


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (DURATION, {"90s": 90, "1H30m": 5400, "1.5d": 129600, "5 min": 300, "0": 0}, "10 -1s 5ms"),
        (COUNT, {"50": 50, "200k": 200_000, "1.5M": 1_500_000, "1,000": 1000}, "1.5 1,5 -1 inf"),
        (DOLLARS, {"5": 5, "$0.50": 0.5, ".5": 0.5}, "nan 1,5 -1 $"),
    ],
)
def test_quantities_are_read_as_people_type_them(kind, good, bad):
    assert {text: kind(text) for text in good} == good
    for text in bad.split():
        with pytest.raises(click.BadParameter):
            kind(text)


@pytest.mark.parametrize("command", [("run", "hi"), ("chat",)])
@pytest.mark.parametrize(
    ("options", "complaint"),
    [(("-c", "-s", "019b"), "Leave out one"), (("-m", "caf\udce9"), "not UTF-8")],
)
async def test_run_and_chat_refuse_the_same_options(creche, command, options, complaint):
    refused = await creche(*command, *options)
    assert refused.status == 2 and complaint in refused.err
    assert not creche.home.root.exists()


async def test_looking_and_completing_start_no_daemon(creche):
    assert await creche.json("sessions") == {"sessions": [], "more": False}
    tab = {"_CRECHE_COMPLETE": "bash_complete", "COMP_WORDS": "creche attach ", "COMP_CWORD": "2"}
    completed = await creche(**tab)
    assert (completed.status, completed.out.strip(), completed.err) == (0, "", "")
    assert not creche.home.root.exists()


async def test_a_session_is_completed_with_its_name(creche, api, workspace):
    session = await api.create(workspace, name="The lexer")
    for line in ("creche run -s", "creche -s"):
        typed = {"COMP_WORDS": f"{line} {session.id[:4]}", "COMP_CWORD": str(len(line.split()))}
        completed = await creche(_CRECHE_COMPLETE="zsh_complete", **typed)
        assert completed.out.splitlines() == ["plain", session.id, "The lexer"]
    assert "_CRECHE_COMPLETE=fish_complete" in (await creche("completion", "fish")).out
