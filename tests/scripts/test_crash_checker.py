"""Which excuses the crash harness's checker accepts, on histories that no sound daemon makes."""

import importlib
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

RESTART = {"kind": "note", "content": [{"kind": "json", "field": "origin", "value": "restart"}]}
TOOL = {"name": "shell"}


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts/support")
    module = importlib.import_module("crashtest.checker")

    def checker(struck=(), history=(), **known):
        faults = [SimpleNamespace(mode=mode) for mode in struck]
        rig = SimpleNamespace(struck=faults, get=lambda _: {"older": None, "items": history})
        return module.Checker(rig, module.Record(**known), None)

    def verdict(is_accepted, words):
        return nullcontext() if is_accepted else pytest.raises(module.Broken, match=words)

    return SimpleNamespace(checker=checker, verdict=verdict)


def result(status, text=""):
    content = [{"kind": "text", "text": text}, {"kind": "json", "field": "status", "value": status}]
    return {"kind": "tool_result", "tool": TOOL, "position": 1, "content": content}


@pytest.mark.parametrize(
    ("statuses", "is_accepted"),
    [
        ("unknown unknown unknown", True),
        ("ok unknown interrupted unknown", True),
        ("ok unknown unknown", False),
        ("unknown error unknown unknown", False),
    ],
)
def test_work_may_be_given_up_only_after_three_cuts_with_no_progress(
    harness, statuses, is_accepted
):
    history = [
        entry | {"turn_id": f"t{number}", "position": 1}
        for number, status in enumerate(statuses.split())
        for entry in (RESTART, result(status))
    ]
    checker = harness.checker(given_up={history[-1]["turn_id"]})
    with harness.verdict(is_accepted, "was given up"):
        checker._work_was_finished({"id": "s", "address": None, "task": None}, history)


@pytest.mark.parametrize(
    ("struck", "earlier", "is_accepted"),
    [([], 0, False), (["kill"], 1, False), (["kill"], 0, True), (["eio"], 1, True)],
)
def test_a_job_may_leave_no_mark_only_if_a_fault_could_have_ended_it(
    harness, struck, earlier, is_accepted
):
    call = {"kind": "tool_call", "tool": TOOL, "content": [{"field": "arguments", "value": "mark"}]}
    checker = harness.checker(struck, effects={"mark": Path()}, jobs={"mark": earlier})
    with harness.verdict(is_accepted, "ran 0 times"):
        checker._calls_have_true_results([call, result("ok")], Counter())


@pytest.mark.parametrize(
    ("struck", "stored", "is_accepted"),
    [
        (["kill"], result("ok"), False),
        (["kill"], result("error", "Exit code 1"), False),
        ([], result("unknown"), False),
        (["kill"], result("unknown"), True),
        (["full"], result("error", "Not run: the disk is full."), True),
    ],
)
def test_an_approved_call_may_go_unrun_only_if_its_result_says_so(
    harness, struck, stored, is_accepted
):
    checker = harness.checker(struck, [stored], under_way={"s": 0})
    with harness.verdict(is_accepted, r"ran as \[\]"):
        checker.the_releases_call_ran("s", [])
