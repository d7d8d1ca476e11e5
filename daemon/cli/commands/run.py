"""`creche run`, `send` and `continue`: from a prompt to an answer and an exit status."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from attrs import Factory, asdict, frozen

from daemon.cli import asking
from daemon.cli.autostart import Autostart
from daemon.cli.commands import Command
from daemon.cli.opening import Opener, warn_of_notices, workspace_of
from daemon.cli.options import SESSION, flag, json_option, session_options
from daemon.cli.policy import BUDGET_EXHAUSTED, PolicyChange, policy_options, read_way_on
from daemon.cli.profiles import Profiles
from daemon.cli.render import wording
from daemon.cli.render.advice import advise, carry_on_command
from daemon.cli.render.changes import total
from daemon.cli.render.screen import EXIT_FAILED, EXIT_INTERRUPTED, Screen
from daemon.cli.run.progress import Display
from daemon.cli.run.task import Interruption, Task
from daemon.client.api import GLANCE_SECONDS_MAX, Client, session_path
from daemon.client.changes import Changes
from daemon.client.decoding import decode
from daemon.client.errors import ClientError, Refused
from daemon.client.link import REPLY_SECONDS_MAX, Request
from daemon.client.sandbox import Encounter
from daemon.client.shapes import Reason, Session
from daemon.home import Home

_BAD_ENDINGS = {
    "failed": "The turn failed.",
    "interrupted": "The turn was interrupted.",
    "abandoned": "The turn was abandoned, and is not sent again: its tools may have had effects.",
    "cancelled": "The input was cancelled before its turn began.",
    "unknown": "The turn ended without an answer while the connection to the daemon was down.",
}

_run_json_option = flag(
    "--json as_json", "Print a JSON line for each approval, and one at the end."
)


@click.command(cls=Command)
@session_options
@flag("-d --detach detaches", "Print the session's ID once the prompt is stored, and leave.")
@policy_options
@_run_json_option
@click.argument("prompt", required=False)
def run(home: Home, screen: Screen, prompt: str | None, **options: Any) -> int:
    """Give an agent a task, and print its answer.

    The answer goes to stdout, and progress to stderr. Piped input is the prompt, or is added to
    it. The daemon is started if it is not running. With -s, -C moves the session, -m changes
    its model, and the policy options change its policy.

    \b
      creche run "fix the failing test"
      git diff | creche run "review this" > review.md
      creche run -s 019b2f6e-41 "now commit it"
      creche run --continue "and push"
      id=$(creche run --detach "port the tests") && creche attach "$id"
      creche run --ask --allow edit --budget-usd 2 "upgrade the dependencies"
    """
    return _Run(asking.read_prompt(prompt, screen), **options).perform(home, screen)


@click.command(cls=Command)
@click.argument("session", type=SESSION)
@click.argument("prompt", required=False)
@json_option
def send(home: Home, screen: Screen, prompt: str | None, **options: Any) -> int:
    """Send a session a message, and do not wait for the answer.

    It returns once the message is on disk. A busy session reads it at its next step. Piped input
    is the message, or is added to it.

    \b
      creche send 019b2f6e-41d0 "leave the docs alone"
      pytest 2>&1 | creche send 019b2f6e-41d0 "these fail now"
    """
    return _Run(asking.read_prompt(prompt, screen), detaches=True, **options).perform(home, screen)


@click.command("continue", cls=Command)
@click.argument("session", type=SESSION)
@policy_options
@_run_json_option
def continue_(home: Home, screen: Screen, **options: Any) -> int:
    """Have a session go on from where it stopped.

    It is `creche run -s` with no new prompt, for after a budget, a step limit or a failure.

    \b
      creche continue 019b2f6e-41
      creche continue 019b2f6e-41 --budget-usd 10
    """
    return _Run(None, **options).perform(home, screen)


@frozen
class _Run:
    prompt: str | None
    """None to have the agent go on."""
    session: str | None
    folder: Path | None = None
    model: str | None = None
    policy: PolicyChange = Factory(PolicyChange)
    takes_latest: bool = False
    detaches: bool = False
    worktree: bool = False

    def perform(self, home: Home, screen: Screen) -> int:
        autostart, profiles = Autostart(home, screen), Profiles(home, screen, self.model)
        client = autostart.client()
        opener = Opener(client, profiles, screen)
        prefix = _latest(client, workspace_of(self.folder)) if self.takes_latest else self.session
        if prefix is None:
            session = opener.create(self.folder, self.model, self.policy, self.worktree)
            opener.warn_of_company(session)
        else:
            session = opener.resume(prefix, self.folder, self.model)
            self.policy.apply(client, session.id)
        warn_of_notices(client, screen)
        client.link.when_absent = autostart.bring_back
        screen.note(f"session {session.id} · {session.model} · {session.workspace}")
        if session.status.run_id or session.pending_inputs:
            screen.note("The session is busy. This input joins it at the next step.")

        task = Task(client, session, Display(client, screen), is_new=prefix is None)
        try:
            task.send(self.prompt)
            if self.detaches:
                screen.note(f"Stored. To follow it: creche attach {session.id}")
                state = task.ending[0]
                screen.json({"session_id": session.id, "input_id": task.input_id, "state": state})
                screen.result(session.id)
                return 0
            task.follow()
        except KeyboardInterrupt:
            client.link.when_absent = None
            if Interruption(client, task, screen).perform():
                task.read_totals()
                was_waiting = task.ending[0] == "cancelled"
                screen.note(_BAD_ENDINGS["cancelled"] if was_waiting else _carry_on(session))
            _print(task, task.turns.text_so_far, screen)
            _show_spending(task, screen)
            _show_changes(client, task, screen)
            return EXIT_INTERRUPTED
        except ClientError as error:
            if task.input is None and isinstance(error, Refused):
                raise
            stored = "is stored" if task.input else "may or may not be stored"
            screen.error(f"{error}\nThe input {stored}. {_carry_on(session, 'pick it up')}")
            _print(task, "", screen, is_cut_short=task.family is not None)
            return EXIT_FAILED

        task.read_totals()
        state, turn = task.ending[0], task.turns.last
        _print(task, turn.result(state) if turn else "", screen)
        _name_refusals(client, task, screen)
        _explain(client, task, profiles, screen)
        _show_spending(task, screen)
        _show_changes(client, task, screen)
        return 0 if state == "completed" else EXIT_FAILED


def _print(task: Task, answer: str, screen: Screen, *, is_cut_short: bool = False) -> None:
    screen.end_line()
    state, outcome = ("unknown", None) if is_cut_short else task.ending
    report = {"session_id": task.session.id, "input_id": task.input_id, "state": state}
    records = {"outcome": outcome, "usage": task.turns.usage, "spent": task.spent}
    screen.json(report | {"answer": answer} | {k: v and asdict(v) for k, v in records.items()})
    if answer and not screen.is_one_terminal:  # where it has just streamed by
        screen.answer(answer)


def _latest(client: Client, workspace: str) -> str:
    """The ID of the root that was last active in the folder."""
    if client.link.home.root.exists() and (recent := client.recent_sessions(workspace, 1)):
        return recent[0].id
    raise ClientError(
        f"There is no session in {workspace} to continue. Leave out --continue to begin one."
    )


def _carry_on(session: Session, purpose: str = "carry on") -> str:
    return f"To {purpose}:\n  {carry_on_command(session)}"


def _show_spending(task: Task, screen: Screen) -> None:
    if task.spent and (family := task.spent.family).prompt_tokens + family.completion_tokens:
        screen.note(wording.spending(family))


def _show_changes(client: Client, task: Task, screen: Screen) -> None:
    if (began := task.turns.began_at) is None or not task.has_called_tools:
        return
    since, own_id = round(began.timestamp() * 1000), task.session.id
    request = Request("GET", session_path(own_id, "changes"), {"since": since})
    with suppress(ClientError, KeyboardInterrupt):
        found = decode(client.link.try_once(request, REPLY_SECONDS_MAX).body, Changes)
        if what := total(found):
            doubt = f", {found.doubtful_count:,} perhaps by someone else" * bool(
                found.doubtful_count
            )
            then = "apply" if task.session.worktree else "undo"
            screen.note(f"Changed {what}{doubt}. See `creche diff {own_id}`, and `creche {then}`.")


def _name_refusals(client: Client, task: Task, screen: Screen) -> None:
    """From the daemon's record, since a tool's output could say anything."""
    if (since := task.turns.began_at) is None or not task.has_called_tools:
        return
    request = Request("GET", session_path(task.session.id, "sandbox", "encounters"))
    with suppress(ClientError, KeyboardInterrupt):
        latest = client.link.try_once(request, GLANCE_SECONDS_MAX).body.get("items")
        met = reversed(decode(latest, list[Encounter]))
        grants = {e.grant: f"{e.name} {e.refusal}." for e in met if e.grant and e.at >= since}
        for grant, refusal in grants.items():
            screen.warn(f"{refusal} To grant it:\n  creche policy {task.session.id} {grant}")


def _explain(client: Client, task: Task, profiles: Profiles, screen: Screen) -> None:
    (state, outcome), session, turn = task.ending, task.session, task.turns.last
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
