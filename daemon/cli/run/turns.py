"""The turns that answer for a run: its input's, and those that mail then starts."""

from datetime import datetime

from daemon.client.entries import Entry
from daemon.client.events import Reset, Retry, TurnCompleted
from daemon.client.follower import Ended, Update, Words, turn_of
from daemon.client.shapes import Reason, Session, Usage


class TurnRecord:
    """What the model has said in one turn, and how that ended."""

    def __init__(self, turn_id: str | None) -> None:
        self.id = turn_id
        self.state = "running"
        self.outcome: Reason | None = None
        self.is_shared = False
        """Whether it answers somebody else's input."""
        self._reply: dict[str, Entry] = {}
        self._reply_is_last = False
        self._unstored: list[Words] = []

    @property
    def answer(self) -> str:
        """Empty if the turn ended on a tool call: what led up to that was no answer."""
        return self._stored_text() if self._reply_is_last else ""

    @property
    def text_so_far(self) -> str:
        return "".join(words.text for words in self._unstored) or self._stored_text()

    def result(self, state: str) -> str:
        """What goes to stdout for a turn that ended so."""
        return {"completed": self.answer, "interrupted": self.text_so_far}.get(state, "")

    def _stored_text(self) -> str:
        return "".join(entry.text for entry in self._reply.values())

    def handle(self, update: Update) -> None:
        match update:
            case Words(self.id, voice="text"):
                if self._unstored and self._unstored[0].message_id != update.message_id:
                    self._unstored.clear()
                self._unstored.append(update)
            case Entry(turn_id=self.id, kind="assistant"):
                same_reply = {
                    id: e for id, e in self._reply.items() if e.position == update.position
                }
                self._reply, self._reply_is_last = same_reply | {update.id: update}, True
                self._unstored.clear()
            case Entry(turn_id=self.id, kind="tool_call" | "tool_result"):
                self._reply_is_last = False
            case Retry(self.id):
                self._unstored.clear()
            case Ended(self.id, outcome=outcome):
                self.outcome = outcome
            case TurnCompleted(self.id, state):
                self._end(state)

    def check(self, snapshot: Session, *, after_a_restart: bool) -> None:
        """After a gap. Once a later turn has ended too, the transcript is all there is to go by."""
        if (ended := snapshot.last_turn) and ended.id == self.id:
            self.outcome = ended.outcome
            self._end(ended.state)
        elif snapshot.status.run_id != self.id:
            self._end("completed" if self.answer else "abandoned" if after_a_restart else "unknown")

    def _end(self, state: str) -> None:
        self.state = state
        self._unstored.clear()


class Turns:
    def __init__(self, session: Session, input_id: str) -> None:
        self.first: TurnRecord | None = None
        self.last: TurnRecord | None = None
        self.began_at: datetime | None = None
        self.usage: Usage | None = None
        self._input_id, self._snapshot = input_id, session
        self._earlier_text = ""
        self._shared_turn_id: str | None = None

    @property
    def text_so_far(self) -> str:
        return (self.last.text_so_far if self.last else "") or self._earlier_text

    def is_unrelated(self, update: Update) -> bool:
        """Whether it is of a later turn that has nothing to do with this run."""
        return bool(
            isinstance(update, Words | Entry) and self.last and turn_of(update) != self.last.id
        )

    def handle(self, update: Update) -> None:
        match update:
            case Entry(input_id=self._input_id) if self.first is None:
                self.first = self.last = TurnRecord(update.turn_id)
                self.began_at = update.created_at
            case Entry(input_id=str()) if update.input_id != self._input_id:
                self._shared_turn_id = update.turn_id
            case Entry(is_from_outside=True):
                self._shared_turn_id = update.turn_id
            case Entry() if update.mail and self.is_unrelated(update):
                self._earlier_text, self.last = self.text_so_far, TurnRecord(update.turn_id)
            case Usage() if self.last and self.last.state == "running":
                self.usage = update
            case Reset(snapshot):
                self._reset(snapshot)
        if self.last:
            self.last.is_shared = self.last.id == self._shared_turn_id
            self.last.handle(update)

    def _reset(self, snapshot: Session) -> None:
        before, self._snapshot = self._snapshot, snapshot
        if not (self.last and self.last.state == "running"):
            return
        if snapshot.usage != before.usage:
            self.usage = snapshot.usage
        generations = {seen.cursor.generation for seen in (before, snapshot) if seen.cursor}
        self.last.check(snapshot, after_a_restart=len(generations) > 1)
