"""Whatever clients, the model, crashes and the clock do, the daemon agrees with a small reference,
and its watchers agree with a fresh read.

For a longer search, set `SEQUENCES` and `SEQUENCE_SEED`. With `-s`, it
prints how often it took each step.
"""

import os
import sys
from collections import Counter

import pytest
import trio
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from owners.session.live import feed, state
from owners.session.records import inputs
from tests.support import reference
from tests.support.daemons import Embedded
from tests.support.trial import Trial

SEQUENCES = int(os.environ.get("SEQUENCES", 6))
SETTINGS = settings(
    stateful_step_count=40,
    phases=[Phase.generate],  # shrinking would start hundreds of daemons
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)
LIVING_MAX = 3

picks = st.integers(0, 7)
fates = st.sampled_from(["heard", "lost"])
fates_with_a_retry = st.sampled_from(["heard", "lost", "dropped"])
pieces = st.lists(st.sampled_from(["word ", "é😀", "a\nline"]), min_size=1, max_size=3)


steps = Counter()


def do(step, *arguments):
    steps[step.__name__] += 1
    trio.from_thread.run(step, *arguments)


def recent(items, pick):
    return items[-1 - pick % len(items)]


def having(attribute):
    """Only while some living session has it."""
    return precondition(lambda self: self.chats_with(attribute))


class Life(RuleBasedStateMachine):
    """Runs in a thread, and hands each step to the test's Trio loop."""

    def __init__(self, trial, workspaces):
        super().__init__()
        self.trial, self.expected, self.workspaces = trial, trial.expected, workspaces
        do(trial.start)

    def teardown(self):
        try:
            if sys.exception() is None:
                do(self.trial.check_everything)
        finally:
            do(self.trial.stop)

    def chats_with(self, attribute):
        return [chat for chat in self.expected.living if getattr(chat, attribute)]

    def chat(self, pick, attribute="id"):
        return recent(self.chats_with(attribute), pick)

    @invariant()
    def all_agree(self):
        do(self.trial.check)

    @initialize(count=st.integers(1, 3))
    def begin_at_work(self, count):
        self.create(0, "heard")
        self.send(0, ["heard"] * count)

    @precondition(lambda self: len(self.expected.living) < LIVING_MAX)
    @rule(place=picks, fate=fates_with_a_retry)
    def create(self, place, fate):
        do(self.trial.create, recent(self.workspaces, place), fate)

    @precondition(lambda self: len(self.expected.living) < LIVING_MAX and self.chats_with("said"))
    @rule(pick=picks, length=picks, fate=fates_with_a_retry)
    def fork(self, pick, length, fate):
        source = self.chat(pick, "said")
        do(self.trial.fork, source, 1 + length % len(source.said), fate)

    @having("id")
    @rule(pick=picks, place=picks, fate=fates)
    def move(self, pick, place, fate):
        do(self.trial.move, self.chat(pick), recent(self.workspaces, place), fate)

    @precondition(lambda self: len(self.expected.living) > 1)
    @rule(pick=picks, scope=st.sampled_from(["leaf", "subtree"]), fate=fates)
    def delete(self, pick, scope, fate):
        do(self.trial.delete, self.chat(pick), scope, fate)

    @rule(pick=picks, fates=st.lists(fates_with_a_retry, min_size=1, max_size=4))
    def send(self, pick, fates):
        for fate in fates:
            do(self.trial.send, self.chat(pick), fate)
            self.all_agree()

    @rule(pick=picks, days_ahead=st.sampled_from([-8, 1]))
    def send_misdated(self, pick, days_ahead):
        do(self.trial.send_misdated, self.chat(pick), days_ahead)

    @rule(pick=picks)
    def retry(self, pick):
        do(self.trial.create_again, recent(self.expected.chats, pick))
        do(self.trial.send_again, recent(self.expected.inputs, pick))

    @rule(pick=picks, fate=fates)
    def cancel(self, pick, fate):
        do(self.trial.cancel, recent(self.expected.inputs, pick), fate)

    @rule(pick=picks, staleness=st.integers(0, 3), fate=fates)
    def interrupt(self, pick, staleness, fate):
        sighting = recent(self.trial.sightings[chat := self.chat(pick)], staleness)
        do(self.trial.interrupt, chat, sighting, fate)

    @having("turn")
    @rule(pick=picks, pieces=pieces)
    def speak(self, pick, pieces):
        do(self.trial.speak, self.chat(pick, "turn"), pieces, False)

    @having("turn")
    @rule(pick=picks, pieces=pieces)
    def answer(self, pick, pieces):
        do(self.trial.speak, self.chat(pick, "turn"), pieces, True)

    @rule(pick=picks, stays_away=st.booleans())
    def reconnect(self, pick, stays_away):
        watcher = recent(self.trial.all_watchers(), pick)
        watcher.is_away = stays_away
        steps["hang_up"] += 1
        trio.from_thread.run_sync(watcher.hang_up)

    @rule(crashes=st.booleans(), days_off=st.sampled_from([0, 0, 8]))
    def restart(self, crashes, days_off):
        """A start sweeps. This one may do so by a wrong clock, which is then put right."""
        self.jump(days_off)
        do(self.trial.restart, crashes)
        self.all_agree()
        self.jump(-days_off)

    @rule(days=st.sampled_from([4, 8, -4, -8]))
    def jump(self, days):
        do(self.trial.jump, days)


@pytest.mark.parametrize("count", [2, pytest.param(SEQUENCES, marks=pytest.mark.slow)])
@pytest.mark.timeout(100 * SEQUENCES)  # a busy machine is far slower
async def test_any_sequence_of_events_ends_as_the_reference_says(
    nursery, model, workspace, elsewhere, tmp_path_factory, monkeypatch, count
):
    monkeypatch.setattr(inputs, "WAITING_INPUTS_MAX", reference.WAITING_MAX)
    monkeypatch.setattr(feed, "EVENTS_MAX", 12)  # so that a watcher's place is often evicted
    monkeypatch.setattr(state, "FLUSH_SECONDS", 0.005)

    @seed(int(os.environ.get("SEQUENCE_SEED", 0)))
    def life():
        daemon = Embedded(nursery, tmp_path_factory.mktemp("life") / "home")
        return Life(Trial(daemon, model), [str(workspace), str(elsewhere)])

    search = settings(SETTINGS, max_examples=count)
    await trio.to_thread.run_sync(lambda: run_state_machine_as_test(life, settings=search))
    print(dict(steps))
