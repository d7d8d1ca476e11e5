"""How scans of several workspaces take turns."""

import threading
from contextlib import closing

import pytest

from owners.workspace.checkpoints import pacing
from owners.workspace.checkpoints.pacing import Pace

LONG_SECONDS = 30


@pytest.fixture
def ahead(monkeypatch):
    """A scan that has its turn, and keeps it."""
    monkeypatch.setattr(pacing, "_last_in_line", None)
    monkeypatch.setattr(pacing, "WAIT_SECONDS_MAX", None)
    with closing(Pace()) as pace:
        pace.seconds_at_work()
        yield pace


def scan():
    """Starts one, and returns the event of its end."""

    def run():
        with closing(Pace()) as pace:
            pace.seconds_at_work()
        ended.set()

    ended = threading.Event()
    threading.Thread(target=run, daemon=True).start()
    return ended


def test_a_scan_waits_for_the_one_ahead(ahead):
    assert not (behind := scan()).wait(0.05)
    ahead.close()
    assert behind.wait(LONG_SECONDS)


def test_a_scan_that_hangs_holds_up_only_the_next(ahead, monkeypatch):
    with monkeypatch.context() as briefly:
        briefly.setattr(pacing, "WAIT_SECONDS_MAX", 0.01)
        assert scan().wait(LONG_SECONDS)
    assert scan().wait(LONG_SECONDS)


def test_a_scan_that_has_waited_long_enough_goes_on_beside_the_others(ahead, monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE_SECONDS", 0)
    assert scan().wait(LONG_SECONDS)
