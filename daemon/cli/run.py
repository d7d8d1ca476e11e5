"""`creche run`: from a prompt to an answer and an exit status."""

from contextlib import suppress
from pathlib import Path

from attrs import asdict, frozen

from daemon.cli import figures, notices
from daemon.cli.advice import advise, carry_on_command
from daemon.cli.approvals.desk import Desk
from daemon.cli.errand import Errand
from daemon.cli.interruption import Interruption
from daemon.cli.keeper import Keeper
from daemon.cli.opening import Opener
from daemon.cli.policy.showing import BUDGET_EXHAUSTED, read_way_on
from daemon.cli.policy.wishes import Wishes
from daemon.cli.profiles import Profiles
from daemon.cli.prompt import read_prompt
from daemon.cli.screen import EXIT_FAILED, EXIT_INTERRUPTED, Screen
from daemon.client.api import Client
from daemon.client.errors import ClientError, Refused
from daemon.client.link import Link
from daemon.client.shapes import Reason, Session
from daemon.home import Home

_BAD_ENDINGS = {
    "failed": "The turn failed.",
    "interrupted": "The turn was interrupted.",
    "abandoned": "The turn was abandoned, and is not sent again: its tools may have had effects.",
    "cancelled": "The input was cancelled before its turn began.",
    "unknown": "The turn ended without an answer while the connection to the daemon was down.",
}


@frozen
class Order:
    prompt: str | None
    folder: Path | None
    session: str | None
    model: str | None
    as_json: bool
    wishes: Wishes
    only_continues: bool = False
    takes_latest: bool = False
    detaches: bool = False

    def carry_out(self, home: Home, screen: Screen) -> int:
        prompt = None if self.only_continues else read_prompt(self.prompt, screen)
        keeper, profiles = Keeper(home, screen), Profiles(home, screen, self.model)
        client = Client(Link(home, keeper.start, keeper.explain_delay))
        opener = Opener(client, profiles, screen)
        prefix = opener.latest(self.folder) if self.takes_latest else self.session
        if prefix is None:
            session = opener.create(self.folder, self.model, self.wishes)
        else:
            session = opener.resume(prefix, self.folder, self.model)
            self.wishes.apply(client, session.id)
        notices.warn(client, screen)
        client.link.when_absent = keeper.bring_back
        screen.note(f"session {session.id} · {session.model} · {session.workspace}")
        if session.status.run_id or session.pending_inputs:
            screen.note("The session is busy. This input joins it at the next step.")

        desk = Desk(client.link, screen, as_json=self.as_json)
        errand = Errand(client, session, screen, desk, is_new=prefix is None)
        try:
            errand.send(prompt)
            if self.detaches:
                return self._leave(errand, screen)
            errand.follow()
        except KeyboardInterrupt:
            client.link.when_absent = None
            if Interruption(client, errand, screen).carry_out():
                errand.take_stock()
                was_waiting = errand.ending[0] == "cancelled"
                screen.note(_BAD_ENDINGS["cancelled"] if was_waiting else _carry_on(session))
            self._print(errand, errand.turns.text_so_far, screen)
            _show_spending(errand, screen)
            return EXIT_INTERRUPTED
        except ClientError as error:
            if errand.input is None and isinstance(error, Refused):
                raise
            stored = "is stored" if errand.input else "may or may not be stored"
            screen.error(f"{error}\nThe input {stored}. {_carry_on(session, 'pick it up')}")
            self._print(errand, "", screen, is_cut_short=errand.family is not None)
            return EXIT_FAILED

        errand.take_stock()
        state, turn = errand.ending[0], errand.turns.last
        self._print(errand, turn.result(state) if turn else "", screen)
        _explain(client, errand, profiles, screen)
        _show_spending(errand, screen)
        return 0 if state == "completed" else EXIT_FAILED

    def _leave(self, errand: Errand, screen: Screen) -> int:
        session_id = errand.session.id
        screen.note(f"Stored. To follow it: creche attach {session_id}")
        if self.as_json:
            state = errand.ending[0]
            screen.json({"session_id": session_id, "input_id": errand.input_id, "state": state})
        else:
            screen.result(session_id)
        return 0

    def _print(
        self, errand: Errand, answer: str, screen: Screen, *, is_cut_short: bool = False
    ) -> None:
        screen.end_line()
        if self.as_json:
            state, outcome = ("unknown", None) if is_cut_short else errand.ending
            report = {
                "session_id": errand.session.id,
                "input_id": errand.input_id,
                "state": state,
                "answer": answer,
                "outcome": outcome and asdict(outcome),
                "usage": errand.turns.usage and asdict(errand.turns.usage),
                "spent": errand.spent and asdict(errand.spent),
            }
            screen.json(report)
        elif answer and not screen.is_one_terminal:  # where it has just streamed by
            screen.answer(answer)


def _carry_on(session: Session, purpose: str = "carry on") -> str:
    return f"To {purpose}:\n  {carry_on_command(session)}"


def _show_spending(errand: Errand, screen: Screen) -> None:
    if errand.spent and (family := errand.spent.family).prompt_tokens + family.completion_tokens:
        screen.note(figures.spending(family))


def _explain(client: Client, errand: Errand, profiles: Profiles, screen: Screen) -> None:
    (state, outcome), session, turn = errand.ending, errand.session, errand.turns.last
    cause = f"{outcome.detail} ({outcome.code})" if outcome else ""
    if state == "completed":
        if cause:
            screen.warn(cause)
        elif not (turn and turn.answer):
            screen.warn("The model ended its turn without an answer.")
        return
    screen.error(f"{_BAD_ENDINGS.get(state, state)}\n{cause}".strip())
    if outcome and (advice := advise(client.link.home, session, outcome, profiles.profile_model)):
        screen.line(advice)
    screen.line(_way_past_a_limit(client, session, outcome) or _carry_on(session))


def _way_past_a_limit(client: Client, session: Session, outcome: Reason | None) -> str | None:
    if outcome is None or outcome.code not in (BUDGET_EXHAUSTED, "budget_unpriced", "step_limit"):
        return None
    client.link.when_absent = None
    with suppress(ClientError):
        if advice := read_way_on(client, session.id):
            return advice
    return f"To go on:\n  creche continue {session.id}"
