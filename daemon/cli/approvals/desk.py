"""The approvals that come up during a run."""

import re

from daemon.cli import asking
from daemon.cli.approvals import card
from daemon.cli.screen import Screen
from daemon.client.approvals import Approval, Approvals
from daemon.client.decoding import Json, decode
from daemon.client.errors import Refused, unless_gone
from daemon.client.family import Family
from daemon.client.link import Link
from daemon.client.shapes import Reason, Status

POLL_SECONDS = 0.3
NOTE_CHARS_MAX = 4096

_ENDINGS = {
    "approved": "Approved by another client.",
    "denied": "Denied by another client.",
    "expired": "Denied, since no answer came in time.",
    "withdrawn": "Withdrawn, since the call was interrupted.",
}


class Desk:
    def __init__(self, link: Link, screen: Screen, *, as_json: bool) -> None:
        self.is_open = True
        self._approvals, self._screen, self._as_json = Approvals(link), screen, as_json
        self._reasons: dict[str, Reason] = {}
        self._shown: set[str] = set()

    def attend(self, session_id: str, status: Status, who: str = "The agent") -> None:
        """On a terminal this returns once the approval is closed, and otherwise at once."""
        reason = status.question
        if not (self.is_open and reason):
            return
        if reason == self._reasons.get(session_id):
            return
        self._reasons[session_id] = reason
        with unless_gone():
            for document in self._approvals.waiting(session_id):
                self._present(document, who)

    def attend_descendants(self, family: Family) -> None:
        for row in family.descendants:
            self.attend(row.id, row.status, f"[{family.label(row)}]")

    def _present(self, document: Json, who: str) -> None:
        approval, screen = decode(document, Approval), self._screen
        if approval.id in self._shown:
            return
        self._shown.add(approval.id)
        screen.line(f"{card.visible(who)} waits for your answer.", "yellow")
        screen.line("\n".join([*card.heading(approval), *card.arguments(approval)]))
        for line in card.warning(approval):
            screen.line(line, "red")
        if self._as_json:
            screen.json({"event": "approval_waiting", "approval": document})
        if self._as_json or not (screen.is_watched and asking.is_in_foreground()):
            screen.line("\n".join(["Waiting for one of these:", *card.how_to_answer(approval)]))
        else:
            screen.note(self._ask(approval))

    def _ask(self, approval: Approval) -> str:
        """Returns what came of it."""
        where = " OUTSIDE THE SANDBOX" if approval.outside_sandbox else ""
        asking.discard_typed_ahead()
        self._screen.write(f"Run it{where}? [y/N, or n and a note] ", "bold")
        while not asking.has_input_within(POLL_SECONDS):
            if ending := self._ending(approval):
                asking.discard_typed_ahead()  # half an answer is not for the shell
                return ending
        if (typed := asking.read_line()) is not None:
            self._screen.after_enter()
        is_yes, note = understand(typed or "")
        try:
            self._approvals.answer(approval.id, "approve" if is_yes else "deny", note)
        except Refused as refusal:
            if refusal.status != 409:
                raise
            return f"Your answer came too late. {self._ending(approval) or refusal}"
        return "Approved." if is_yes else "Denied."

    def _ending(self, approval: Approval) -> str | None:
        state = decode(self._approvals.read(approval.id), Approval).state
        return None if state == "pending" else _ENDINGS.get(state, state)


def understand(typed: str) -> tuple[bool, str | None]:
    """Only a bare yes approves. Anything more than a bare no is passed on as the note."""
    if typed.lower() in ("y", "yes"):
        return True, None
    return False, re.sub(r"(?i)^(?:n(?:[\s,.:;]+|$)|no$)", "", typed)[:NOTE_CHARS_MAX] or None
