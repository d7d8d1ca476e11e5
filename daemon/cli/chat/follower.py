"""Following one session and its sub-agents, for as long as the chat shows it."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress

from attrs import evolve

from daemon.cli.advice import advise, carry_on_command
from daemon.cli.chat import reading
from daemon.cli.chat.connection import PAUSE_SECONDS, Connection, spawn
from daemon.cli.chat.news import IDLE, Asked, Ended, Hint, Post, Said, Settled
from daemon.cli.policy.showing import BUDGET_EXHAUSTED, read_way_on
from daemon.client.approvals import Approval, Approvals
from daemon.client.decoding import decode
from daemon.client.entries import Entry
from daemon.client.errors import ClientError, NoDaemon, Refused, Unavailable
from daemon.client.events import Event, InputChanged, Invalidated, Reset, TurnCompleted
from daemon.client.family import FamilyWatch
from daemon.client.narrator import Narrator, Told, Words
from daemon.client.shapes import Reason, Session, Status, Turn, Usage
from daemon.client.watch import Watch


class _Questions:
    """Tells of each approval when it opens, and when it closes."""

    def __init__(self, approvals: Approvals, post: Post) -> None:
        self._approvals, self._post = approvals, post
        self._reasons: dict[str, Reason | None] = {}
        self._open: dict[str, str] = {}
        """The session of each approval."""

    def attend(self, session_id: str, status: Status | None, who: str | None = None) -> None:
        reason = status.question if status else None
        if reason == self._reasons.get(session_id):
            return
        waiting: list[Approval] = []
        with suppress(Refused):  # deleted meanwhile
            if reason:
                waiting = [decode(each, Approval) for each in self._approvals.waiting(session_id)]
        ours = {id for id, owner in self._open.items() if owner == session_id}
        for approval_id in ours - {approval.id for approval in waiting}:
            self._settle(approval_id)
        for approval in waiting:
            if approval.id not in self._open:
                self._open[approval.id] = session_id
                self._post(Asked(approval, who))
        self._reasons[session_id] = reason

    def forget_all_but(self, session_ids: set[str]) -> None:
        for session_id in self._reasons.keys() - session_ids:
            self.attend(session_id, None)
            del self._reasons[session_id]

    def _settle(self, approval_id: str) -> None:
        try:
            approval = decode(self._approvals.read(approval_id), Approval)
            self._post(Settled(approval_id, approval.state, approval.note))
        except Refused:
            self._post(Settled(approval_id, "withdrawn", None))
        del self._open[approval_id]


def _turn_of(told: Told) -> str | None:
    if isinstance(told, Entry):
        return told.turn_id
    return told.run_id if isinstance(told, Words) else None


class Follower:
    def __init__(self, connection: Connection, session: Session, post: Post) -> None:
        """The entries that came with `session` are told first."""
        self._connection, self._client = connection, connection.client
        self._session, self._post = session, post
        history = session.history
        before = history.items[0].position - 1 if history.items else history.high_water
        since = evolve(session, history=evolve(history, high_water=before))
        self._watch = Watch(self._client, session.id, session)
        self._narrator = Narrator(self._client, since)
        self._questions = _Questions(Approvals(self._client.link), post)
        self._their_questions = _Questions(Approvals(self._client.link), post)
        self._stopped, self._has_caught_up = threading.Event(), threading.Event()
        self._run_id: str | None = None
        self._input_id: str | None = None
        """One of that run's."""
        self._ended: Turn | None = None
        self._last_told_id: str | None = None

    def start(self) -> None:
        spawn(lambda: self._persist(self._follow_session, is_main=True), self._post)
        spawn(lambda: self._persist(self._follow_family, is_main=False), self._post)

    def stop(self) -> None:
        self._stopped.set()
        self._has_caught_up.set()
        self._watch.stop()

    def _persist(self, follow: Callable[[], None], *, is_main: bool) -> None:
        """A command gives up on a daemon after a while. A chat that is left open does not."""
        while not self._stopped.is_set():
            try:
                follow()
            except (NoDaemon, Unavailable, OSError):
                self._stopped.wait(PAUSE_SECONDS)
                self._connection.notice_return()
            except ClientError as error:
                is_gone = isinstance(error, Refused) and error.is_gone
                if is_main:
                    self._post(Ended("completed", None, None))
                    self._post(IDLE)
                    advice = "/new begins another." if is_gone else "/resume opens it again."
                    self._post(Said(f"The session cannot be followed. {error} {advice}", "red"))
                if is_main or is_gone:
                    return
                self._stopped.wait(PAUSE_SECONDS)

    def _follow_session(self) -> None:
        with closing(self._watch.events()) as events:
            for event in events:
                self._take(event)

    def _follow_family(self) -> None:
        self._has_caught_up.wait()  # or a question would scroll away under the history
        with closing(FamilyWatch(self._client, self._session.id).views()) as views:
            for family in views:
                if self._stopped.is_set():
                    return
                self._post(family)
                descendants = family.descendants
                self._their_questions.forget_all_but({row.id for row in descendants})
                for row in descendants:
                    self._their_questions.attend(row.id, row.status, family.label(row))

    def _take(self, event: Event) -> None:
        """An event comes again if this fails, so all that can fail is safe to repeat."""
        snapshot = event.snapshot if isinstance(event, Reset) else None
        for told in self._narrator.tell(event):
            # A turn that ended in a gap is closed after its own entries, and before the next's.
            is_past = told is event or _turn_of(told) not in (None, self._run_id)
            if snapshot and is_past and self._run_id not in (None, snapshot.status.run_id):
                self._end(snapshot.last_turn)
            if isinstance(told, Entry) and told.input_id and told.turn_id:
                self._input_id = told.input_id
            self._post(told)
        match event:
            case (Status() as status) | Reset(Session(status=status)):
                if status.phase != "compacting":  # which by hand is a run, and no turn
                    self._run_id = status.run_id
                self._questions.attend(self._session.id, status)
            case InputChanged(input) if input.turn and input.turn.state != "running":
                self._ended = input.turn
            case TurnCompleted(run_id, state):
                facts, self._run_id = reading.facts(self._client, self._session.id), run_id
                self._post(facts)
                self._end(self._ended, facts.last_turn, Turn(run_id, state, None))
        if isinstance(event, Reset | Usage | Invalidated | InputChanged):
            self._post(reading.facts(self._client, self._session.id))
        if snapshot:
            last = snapshot.last_turn
            if last and last.id != self._last_told_id and snapshot.status.phase == "idle":
                self._run_id = last.id  # it began and ended unseen
                self._end(last)
            self._post(Hint(""))
            self._has_caught_up.set()

    def _end(self, *known: Turn | None) -> None:
        turn = next((each for each in known if each and each.id == self._run_id), None)
        if turn is None and self._input_id:
            with suppress(ClientError):
                turn = self._client.input(self._session.id, self._input_id).turn
        if turn is None or turn.id != self._run_id:
            self._post(Ended("unknown", None, None))
        else:
            self._post(Ended(turn.state, turn.outcome, self._advice(turn)))
        self._last_told_id, self._run_id = self._run_id, None

    def _advice(self, turn: Turn) -> str | None:
        if turn.state != "failed" or turn.outcome is None:
            return None
        with suppress(ClientError):
            session = self._client.session(self._session.id)
            if turn.outcome.code == BUDGET_EXHAUSTED:
                advice = read_way_on(self._client, session.id)
            else:
                advice = advise(self._connection.home, session, turn.outcome)
            return advice and advice.replace(f"creche continue {session.id}", "/continue").replace(
                carry_on_command(session, "-m", "MODEL"), "/model MODEL"
            )
        return None
