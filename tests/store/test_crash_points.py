from importlib import import_module

import daemon.supervisor  # noqa: F401  (which declares them all)
from store.crash import POINTS
from tests.support.daemons import ROOT


def points_tried_by(test):
    """Those that it takes as its first parameter, named `point`."""
    for mark in getattr(test, "pytestmark", []):
        if mark.name == "parametrize":
            names, cases = mark.args
            names = names.replace(",", " ").split() if isinstance(names, str) else names
            if names[0] == "point":
                yield from cases if len(names) == 1 else (case[0] for case in cases)


def test_some_test_kills_the_daemon_at_every_crash_point():
    files = (path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("tests/**/test_*.py"))
    modules = [import_module(".".join(path.parts)) for path in files]
    tests = [v for module in modules for k, v in vars(module).items() if k.startswith("test_")]
    assert {point.partition(":")[0] for test in tests for point in points_tried_by(test)} == POINTS
