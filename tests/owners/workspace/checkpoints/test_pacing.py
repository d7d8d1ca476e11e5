"""How scans of several workspaces take turns. Their clock moves only when a test moves it."""

import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from owners.workspace.checkpoints import pacing
from owners.workspace.checkpoints.pacing import Pace

LONG_SECONDS = 30


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pacing, "time", clock)
    return clock


@pytest.fixture
def ahead(clock, monkeypatch):
    """A scan that has its turn."""
    monkeypatch.setattr(pacing, "WAIT_SECONDS_MAX", None)
    monkeypatch.setattr(pacing, "_last_in_line", None)
    with closing(Pace()) as pace:
        pace.seconds_at_work()
        yield pace


class Scan(threading.Thread):
    """It has joined the line, or ended, by the time that it is made."""

    def __init__(self):
        super().__init__(daemon=True)
        last = pacing._last_in_line
        self.start()
        while pacing._last_in_line is last and self.is_alive():
            self.join(0.001)

    def run(self):
        with closing(Pace()) as pace:
            self.seconds_at_work = pace.seconds_at_work()

    def ends_within(self, seconds):
        self.join(seconds)
        return not self.is_alive()


def test_a_scan_waits_its_turn_and_loses_none_of_its_time_by_that(ahead, clock):
    assert not (behind := Scan()).ends_within(0.05)
    clock.now += pacing.SLICE_SECONDS
    ahead.seconds_at_work()
    assert behind.ends_within(LONG_SECONDS) and behind.seconds_at_work == 0


def test_a_scan_that_hangs_holds_up_only_the_next(ahead, monkeypatch):
    with monkeypatch.context() as briefly:
        briefly.setattr(pacing, "WAIT_SECONDS_MAX", 0.01)
        assert Scan().ends_within(LONG_SECONDS)
    assert Scan().ends_within(LONG_SECONDS)


def test_a_scan_of_a_slow_disk_leaves_the_line(ahead, clock):
    for seconds in (5 * pacing.STALL_SECONDS, pacing.SLICE_SECONDS):
        clock.now += seconds
        ahead.seconds_at_work()
        assert Scan().ends_within(LONG_SECONDS)


def test_a_scan_keeps_its_place_through_a_short_stall(ahead, clock):
    clock.now += pacing.SLICE_SECONDS + pacing.STALL_SECONDS
    ahead.seconds_at_work()
    assert not (behind := Scan()).ends_within(0.05)
    ahead.close()
    assert behind.ends_within(LONG_SECONDS)


def test_a_scan_that_stalled_once_takes_turns_again(ahead, clock):
    stall = 5 * pacing.STALL_SECONDS
    for seconds in [stall] + [pacing.SLICE_SECONDS] * round(stall / pacing.SLICE_SECONDS):
        clock.now += seconds
        ahead.seconds_at_work()
    assert not (behind := Scan()).ends_within(0.05)
    ahead.close()
    assert behind.ends_within(LONG_SECONDS)


def test_a_scan_that_has_waited_long_enough_goes_on_beside_the_others(ahead, monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE_SECONDS", 0)
    assert Scan().ends_within(LONG_SECONDS)
