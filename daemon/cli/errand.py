"""One input, followed from its sending to the end of all the work that comes of it."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

from daemon.cli.approvals.desk import Desk
from daemon.cli.family_progress import FamilyDisplay
from daemon.cli.progress import Display
from daemon.cli.screen import Screen
from daemon.cli.turns import Turns
from daemon.client.api import Client, new_id
from daemon.client.entries import Entry
from daemon.client.events import Event, InputChanged, Invalidated, Reset, TurnCompleted
from daemon.client.family import Family, FamilyWatch, read_family
from daemon.client.narrator import Narrator, Told
from daemon.client.shapes import Input, Reason, Session, Spending, Status
from daemon.client.watch import Watch

_DELEGATING_TOOLS = re.compile(r"\b(spawn|message|wait)_agent\b")


def _may_delegate(call: Entry) -> bool:
    name = call.tool.name if call.tool else ""
    return bool(
        _DELEGATING_TOOLS.search(str(call.value("arguments")) if name == "python" else name)
    )


class Errand:
    def __init__(
        self, client: Client, session: Session, screen: Screen, desk: Desk, *, is_new: bool
    ) -> None:
        self.session, self.input_id = session, new_id()
        self.input: Input | None = None
        """As last seen; None until the daemon has acknowledged it."""
        self.turns = Turns(session, self.input_id)
        self.family: Family | None = None
        """As last seen; None unless the session has had children."""
        self.spent: Spending | None = None
        """None until `take_stock` has learnt it."""
        self._client, self._desk = client, desk
        self._display, self._family_display = Display(screen), FamilyDisplay(screen)
        self._watch, self._narrator = Watch(client, session.id, session), Narrator(client, session)
        self._may_have_children = not is_new
        self._has_delegated = self._input_has_ended = False

    def send(self, text: str | None) -> None:
        """With no text, the agent is to go on from where it stopped."""
        body = {"kind": "continue"} if text is None else {"kind": "message", "text": text}
        self.input = self._client.send_input(self.session.id, self.input_id, body)

    def follow(self) -> None:
        """Show progress until the input has ended and the session's family is at rest."""
        for _ in self.steps():
            pass

    def steps(self) -> Generator[Family, None, None]:
        """`follow`, with a pause at each sight of a family that is not at rest."""
        with closing(self._watch.events()) as events:
            while not (self._has_children() or self._input_has_ended):
                self._take(next(events))
            if self.family:
                yield from self._follow_family(events)

    def take_stock(self) -> None:
        """Learn what no event says: the totals, and the outcome of a turn that mail began."""
        with suppress(KeyboardInterrupt):  # the work is over, and its answer is still wanted
            if session := self._client.glance(self.session.id):
                self.spent = session.spent
                if (last := self.turns.last) and last.state != "running":
                    last.learn_ending(session)

    def cancel(self) -> bool:
        """Withdraw the input, or interrupt its turn. False if the turn serves others too."""
        self._desk.is_open = False
        self._watch.recover()  # Ctrl-C may have come halfway through an event
        cancellation = self._client.cancel_input(self.session.id, self.input_id)
        self.input = cancellation.input
        return cancellation.result != "shared_running"

    @property
    def is_between_turns(self) -> bool:
        last = self.turns.last
        return self._input_has_ended and not (last and last.state == "running")

    @property
    def ending(self) -> tuple[str, Reason | None]:
        """The state and outcome of the last turn, or of the input if it has had none."""
        if (last := self.turns.last) and last is not self.turns.first:
            return last.state, last.outcome
        if self.input is None:
            return "unknown", None
        return self.input.state, self.input.turn.outcome if self.input.turn else None

    def _has_children(self) -> bool:
        """Asked when the turn ends. A sign of delegation only brings that forward, for display."""
        outcome = self.ending[1]
        can_ask = not (outcome and outcome.code == "daemon_stopped")
        is_due = self.turns.first and (self._has_delegated or self._input_has_ended)
        if self._may_have_children and is_due and can_ask and not self.family:
            family = read_family(self._client, self.session.id)
            self.family, self._may_have_children = family if family.descendants else None, False
        return self.family is not None

    def _follow_family(self, events: Iterator[Event]) -> Iterator[Family]:
        """The family's stream sets the pace, and says how far to read the session's own."""
        with closing(FamilyWatch(self._client, self.session.id).views()) as views:
            for family in views:
                self.family, is_at_rest = family, family.is_at_rest
                self._family_display.show(family, self.turns.began_at)
                # A list can know of a turn's end a moment before the row's cursor does.
                cursor = None if is_at_rest else family.head.cursor
                for event in self._watch.catch_up(events, cursor):
                    self._take(event)
                self._desk.attend_descendants(family)
                if is_at_rest and self.is_between_turns:
                    return
                yield family
                if self.is_between_turns and self.turns.last:
                    self._family_display.explain_wait(family, self.turns.last.id)

    def _take(self, event: Event) -> None:
        for told in self._narrator.tell(event):
            self.turns.hear(told)
            if not self.turns.is_a_strangers(told):
                self._display.show(told)
            self._track(told)
            match told:
                case (Status() as status) | Reset(Session(status=status)):
                    self._desk.attend(self.session.id, status)

    def _track(self, told: Told) -> None:
        match told:
            case InputChanged(input) if input.id == self.input_id:
                self.input = input
                self._input_has_ended |= input.state == "cancelled"
            case TurnCompleted(run_id) if self.turns.first:
                self._input_has_ended |= run_id == self.turns.first.id
            case Entry(kind="tool_call"):
                self._has_delegated |= _may_delegate(told)
            case Invalidated("session"):  # as every spawn brings, among other things
                self._may_have_children = True
            case Reset(snapshot) if snapshot.cursor != self.session.cursor:
                self._may_have_children |= snapshot.family_revision != self.session.family_revision
                self._input_has_ended = self._input_has_ended or self._had_ended_by(snapshot)

    def _had_ended_by(self, snapshot: Session) -> bool:
        """The input is read after the snapshot. If it ended in between, events are yet to come."""
        self.input = self._client.input(self.session.id, self.input_id)
        was_waiting = any(pending.id == self.input_id for pending in snapshot.pending_inputs)
        was_running = self.input.turn is not None and self.input.turn.id == snapshot.status.run_id
        return self.input.has_ended and not (was_waiting or was_running)
