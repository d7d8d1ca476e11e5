"""`creche attach`"""

from contextlib import closing
from datetime import UTC, datetime

from attrs import asdict

from daemon.cli import figures
from daemon.cli.approvals.desk import Desk
from daemon.cli.family_progress import FamilyDisplay
from daemon.cli.progress import Display
from daemon.cli.screen import EXIT_FAILED, EXIT_INTERRUPTED, Screen
from daemon.cli.turns import Turn
from daemon.client.api import Client
from daemon.client.entries import Entry
from daemon.client.errors import ClientError, Refused
from daemon.client.events import Reset
from daemon.client.family import FamilyWatch
from daemon.client.narrator import Narrator, Told, Words
from daemon.client.shapes import Session, Status
from daemon.client.watch import Watch

ANSWER_ENTRIES_MAX = 20
PROMPT_LINES_MAX = 8


class Attachment:
    def __init__(
        self, client: Client, screen: Screen, prefix: str, recalled: int, as_json: bool
    ) -> None:
        self._client, self._screen, self._as_json = client, screen, as_json
        self._session = client.session(client.resolve_session(prefix), recalled)
        self._display, self._desk = Display(screen), Desk(client.link, screen, as_json=as_json)
        self._last_words_shown: Entry | None = None
        self._concluded: set[str | None] = set()

    def follow(self, stays: bool) -> int:
        session, screen = self._session, self._screen
        try:
            self._client.record_visit(session.id)
            screen.note(f"session {session.id} · {session.model} · {session.workspace}")
            self._recall()
            return self._watch(stays)
        except KeyboardInterrupt:
            screen.after_ctrl_c()
            screen.note(f"Detached. Any work goes on. To stop it: creche interrupt {session.id}")
            return EXIT_INTERRUPTED
        except Refused as refusal:
            if not refusal.is_gone:
                raise
            raise ClientError("The session has been deleted.") from None

    def _recall(self) -> None:
        for shortened in self._session.history.items:
            entry = self._client.whole(self._session.id, shortened)
            if entry.kind == "assistant":
                self._show(Words(entry.turn_id, entry.id, "text", entry.text))
            self._show(entry)

    def _watch(self, stays: bool) -> int:
        """The family's stream sets the pace, and says how far to read the session's own."""
        client, session, since = self._client, self._session, datetime.now(UTC)
        watch, narrator = Watch(client, session.id, session), Narrator(client, session)
        family_display = FamilyDisplay(self._screen)
        with (
            closing(watch.events()) as events,
            closing(FamilyWatch(client, session.id).views()) as views,
        ):
            for family in views:
                cursor = None if family.is_at_rest else family.head.cursor
                for event in watch.catch_up(events, cursor):
                    for told in narrator.tell(event):
                        self._show(told)
                family_display.show(family, since)
                self._desk.attend_descendants(family)
                if family.is_at_rest:
                    status = self._conclude()
                    if not stays:
                        return status
                elif not family.head.status.run_id:
                    last = self._last_words_shown
                    family_display.explain_wait(family, last.id if last else "")
                if self._screen.is_unread:
                    break
        return 0

    def _show(self, told: Told) -> None:
        self._display.show(told)
        match told:
            case Entry(kind="assistant"):
                self._last_words_shown = told
            case Entry(kind="user", mail=None, is_from_outside=False):
                first, *rest = told.text.splitlines() or ["(an image)"]
                if len(rest) > PROMPT_LINES_MAX:
                    rest[PROMPT_LINES_MAX - 1 :] = ["…"]
                self._screen.line("\n     ".join([f"You: {first}", *rest]), "bold")
            case (Status() as status) | Reset(Session(status=status)):
                self._desk.attend(self._session.id, status)

    def _conclude(self) -> int:
        """Print how the last turn ended, once."""
        session, screen = self._client.session(self._session.id, ANSWER_ENTRIES_MAX), self._screen
        last = session.last_turn
        state, outcome = (last.state, last.outcome) if last else ("idle", None)
        status = 0 if state in ("completed", "idle") else EXIT_FAILED
        if (turn_id := last.id if last else None) in self._concluded:
            return status
        self._concluded = {turn_id}
        answer, shown = self._answer(session), self._last_words_shown
        screen.end_line()
        if self._as_json:
            report = {"session_id": session.id, "state": state, "answer": answer}
            more = {"outcome": outcome, "spent": session.spent}
            screen.json(report | {name: value and asdict(value) for name, value in more.items()})
        elif answer and not (screen.is_one_terminal and shown and shown.turn_id == turn_id):
            screen.answer(answer)
        cause = f" {outcome.detail} ({outcome.code})" if outcome else ""
        if status:
            ending = "failed" if state == "failed" else f"was {state}"
            screen.error(f"The last turn {ending}.{cause}")
            screen.line(f"To go on:\n  creche continue {session.id}")
        elif cause:
            screen.warn(cause.strip())
        if session.spent and session.spent.family.prompt_tokens:
            screen.note(figures.spending(session.spent.family))
        return status

    def _answer(self, session: Session) -> str:
        if (last := session.last_turn) is None:
            return ""
        turn = Turn(last.id)
        for entry in session.history.items:
            turn.hear(self._client.whole(session.id, entry) if entry.kind == "assistant" else entry)
        return turn.result(last.state)
