"""The turns that answer for a run: its input's, and those that mail then starts."""

from datetime import datetime

from daemon.client.entries import Entry
from daemon.client.events import Reset, Retry, TurnCompleted, TurnError
from daemon.client.narrator import Told, Words
from daemon.client.shapes import Reason, Session, Usage


class Turn:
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

    def hear(self, told: Told) -> None:
        match told:
            case Words(self.id, voice="text"):
                if self._unstored and self._unstored[0].message_id != told.message_id:
                    self._unstored.clear()
                self._unstored.append(told)
            case Entry(turn_id=self.id, kind="assistant"):
                same_reply = {id: e for id, e in self._reply.items() if e.position == told.position}
                self._reply, self._reply_is_last = same_reply | {told.id: told}, True
                self._unstored.clear()
            case Entry(turn_id=self.id, kind="tool_call" | "tool_result"):
                self._reply_is_last = False
            case Retry(self.id):
                self._unstored.clear()
            case TurnError(self.id, code, message):
                self.outcome = Reason(code, message)
            case TurnCompleted(self.id, state):
                self._end(state)

    def learn_ending(self, session: Session) -> bool:
        """False unless this is the session's last turn to end."""
        if (ended := session.last_turn) is None or ended.id != self.id:
            return False
        self.outcome = ended.outcome
        self._end(ended.state)
        return True

    def end_unseen(self, *, in_a_restart: bool) -> None:
        """Once a later turn has ended too, the transcript is all there is to go by."""
        self._end("completed" if self.answer else "abandoned" if in_a_restart else "unknown")

    def _end(self, state: str) -> None:
        self.state = state
        self._unstored.clear()


class Turns:
    def __init__(self, session: Session, input_id: str) -> None:
        self.first: Turn | None = None
        self.last: Turn | None = None
        self.began_at: datetime | None = None
        self.usage: Usage | None = None
        self._input_id, self._snapshot = input_id, session
        self._earlier_text = ""
        self._shared_turn_id: str | None = None

    @property
    def text_so_far(self) -> str:
        return (self.last.text_so_far if self.last else "") or self._earlier_text

    def is_a_strangers(self, told: Told) -> bool:
        """Whether it is of a later turn that has nothing to do with this run."""
        match told:
            case Words(run_id=turn_id) | Entry(turn_id=turn_id):
                return self.last is not None and turn_id != self.last.id
        return False

    def hear(self, told: Told) -> None:
        match told:
            case Entry(input_id=self._input_id) if self.first is None:
                self.first = self.last = Turn(told.turn_id)
                self.began_at = told.created_at
            case Entry(input_id=str()) if told.input_id != self._input_id:
                self._shared_turn_id = told.turn_id
            case Entry(is_from_outside=True):
                self._shared_turn_id = told.turn_id
            case Entry() if told.mail and self.is_a_strangers(told):
                self._earlier_text, self.last = self.text_so_far, Turn(told.turn_id)
            case Usage() if self.last and self.last.state == "running":
                self.usage = told
            case Reset(snapshot):
                self._reset(snapshot)
        if self.last:
            self.last.is_shared = self.last.id == self._shared_turn_id
            self.last.hear(told)

    def _reset(self, snapshot: Session) -> None:
        before, self._snapshot = self._snapshot, snapshot
        if not (self.last and self.last.state == "running"):
            return
        if snapshot.usage != before.usage:
            self.usage = snapshot.usage
        if not self.last.learn_ending(snapshot) and snapshot.status.run_id != self.last.id:
            generations = {seen.cursor.generation for seen in (before, snapshot) if seen.cursor}
            self.last.end_unseen(in_a_restart=len(generations) > 1)
