"""What the user asks of the daemon. Each method blocks, and reports by posting news.

Those that send inputs or change which session is shown are called from one worker, in the order
typed. The others can overtake them, so that Esc is heard during a compaction.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from daemon.cli import figures
from daemon.cli.chat import reading
from daemon.cli.chat.choices import Choices
from daemon.cli.chat.connection import PAUSE_SECONDS, Connection
from daemon.cli.chat.news import (
    Acknowledged,
    Choice,
    Letter,
    Offered,
    Opened,
    Plan,
    Planned,
    Post,
    Returned,
    Unanswered,
)
from daemon.cli.opening import Opener, discarded_if_refused
from daemon.cli.policy.wishes import Wishes
from daemon.cli.profiles import Profiles
from daemon.cli.reloading import reload_before_run
from daemon.cli.wording import folder_name
from daemon.client.api import new_id, session_path
from daemon.client.approvals import Approvals, Decision
from daemon.client.decoding import Json, given
from daemon.client.errors import ClientError, NoDaemon, Refused, Unavailable
from daemon.client.shapes import Providers, Session
from daemon.client.transcript import last_checkpoint
from daemon.client.transport import Request

REPLAYED_ENTRIES_MAX = 100
COMPACTION_SECONDS_MAX = 900.0

_BUSY = "The agent is working. Wait, or interrupt it with Esc."
_IN_DOUBT = "The daemon may or may not have the message."


class _Compared(Profiles):
    def compare(self, providers: Providers, name: str | None) -> None:
        """The variables were compared with the profile at the start, and once is enough."""


class Conversation:
    def __init__(self, connection: Connection, post: Post, plan: Plan, wishes: Wishes) -> None:
        self._connection, self._post, self._plan, self._wishes = connection, post, plan, wishes
        self._client, self._screen = connection.client, connection.screen
        self._session_id: str | None = None
        self._governed: set[str] = set()
        """The families that have the policy options, which each gets only once."""

    # Inputs

    def send(self, letter: Letter) -> None:
        body: Json | None = None
        while not letter.is_withdrawn:
            try:
                self._connection.insist()
                session_id = self._session_id if body else self._ready_session()
                assert session_id is not None
                body = body or self._body(session_id, letter)
                letter.session_id = session_id
                self._client.send_input(session_id, letter.id, body)
            except (Unavailable, NoDaemon):
                time.sleep(PAUSE_SECONDS)
            except (ClientError, OSError) as error:
                is_sure = isinstance(error, Refused) or body is None
                verdict = "The message was not sent." if is_sure else _IN_DOUBT
                return self._post(Returned(letter, f"{verdict} {error}"))
            else:
                return self._post(Acknowledged(letter))
        return self._post(Returned(letter, _IN_DOUBT if body else ""))

    def withdraw(self, letter: Letter) -> None:
        if letter.session_id is None:
            return
        try:
            result = self._client.cancel_input(letter.session_id, letter.id).result
        except Refused as refusal:
            if refusal.status != 404:
                raise
            result = "cancelled"
        if result == "cancelled":
            self._post(Returned(letter, ""))

    def check_on(self, letter: Letter) -> None:
        """After a gap in the events, in which it may have been cancelled."""
        assert letter.session_id is not None
        if self._client.input(letter.session_id, letter.id).state == "cancelled":
            self._post(Returned(letter, ""))

    def _ready_session(self) -> str:
        if self._session_id is None:
            plan = self._plan
            session = self._opener().create(
                Path(plan.workspace), None if plan.profile else plan.model, self._wishes
            )
            if plan.profile:
                with discarded_if_refused(self._client, session):
                    patch = given(provider_profile=plan.profile, model=plan.model)
                    session = self._client.change_session(session, patch).session
            self._session_id = session.id
            self._governed.add(session.id)
            self._post(Opened(session, is_new=True))
            return session.id
        session = self._client.session(self._session_id)
        self._govern(session.root_id)  # not at /resume, so that a look changes nothing
        if session.composition.needs_reload and not session.status.run_id:
            reload_before_run(self._client, self._screen, session)
        return session.id

    def _govern(self, root_id: str) -> None:
        if root_id not in self._governed:
            self._wishes.apply(self._client, root_id)
            self._governed.add(root_id)

    def _body(self, session_id: str, letter: Letter) -> Json:
        if letter.kind == "message":
            return letter.message.body()
        if letter.kind == "continue":
            return {"kind": "continue"}
        _, name, *arguments = letter.message.spelled_out.split(maxsplit=2)
        skills, revision = reading.skills(self._client, session_id)
        for skill in skills:
            if skill.title == name and skill.effective_enabled:
                named = {"candidate_id": skill.id, "catalog_revision": revision}
                return {"kind": "skill", "arguments": "".join(arguments), **named}
        raise ClientError(f"No skill that can be used is named {name!r}. /skills lists them.")

    def _opener(self) -> Opener:
        profiles = _Compared(self._connection.home, self._screen, self._plan.model)
        return Opener(self._client, profiles, self._screen)

    # Stopping and answering

    def interrupt(self, *rows: tuple[str, str | None]) -> None:
        """Each is a session and its run. What is queued there is spared."""
        for session_id, run_id in rows:
            self._client.interrupt(session_id, run_id)

    def answer(self, approval_id: str, decision: Decision, note: str | None) -> None:
        try:
            self._connection.insist()
            Approvals(self._client.link).answer(approval_id, decision, note)
        except ClientError as error:
            if isinstance(error, Refused) and error.status == 409:
                raise ClientError(f"Your answer came too late. {error}") from None
            self._post(Unanswered(approval_id))
            raise

    # Sessions

    def new(self, _: str = "") -> None:
        if self._session_id:
            with suppress(Refused):  # it has been deleted
                old = self._client.session(self._session_id)
                self._plan = Plan(old.workspace, old.model, old.provider_profile)
        self._session_id = None
        self._announce_plan(is_fresh=True)

    def open(self, session_id: str) -> None:
        session = self._client.session(session_id, REPLAYED_ENTRIES_MAX)
        self._session_id = session.id
        self._post(Opened(session, is_new=False))

    def resume(self, prefix: str) -> None:
        self.open(self._opener().resume(prefix, None, None).id)

    def agents(self, typed: str) -> None:
        for choice in self._choices().of("agents"):
            if typed in (choice.value, choice.label.strip()):
                return self.open(choice.value)
        raise ClientError(f"No sub-agent is named {typed!r}. /agents lists them.")

    def fork(self, _: str) -> None:
        source = self._current("fork")
        if (last := last_checkpoint(self._client, source.id, source.history.high_water)) is None:
            raise ClientError("There is nothing to fork yet.")
        fork_id = self._client.fork_session(new_id(), source.id, last[1]).id
        self._govern(fork_id)
        session = self._client.session(fork_id)  # with no history, since that is on the screen
        self._session_id = fork_id
        self._post(Opened(session, is_new=True))
        self._screen.note(f"You are in a fork now. For the original:\n/resume {source.id}")

    def model(self, typed: str) -> None:
        profiles = self._client.providers()[0].profiles
        name = typed.removeprefix("@") if typed.startswith("@") else None
        if name is not None and name not in profiles:
            raise ClientError(f"No profile is named {name!r}. `creche provider add` makes one.")
        model = profiles[name].model if name else typed
        if self._session_id:
            self._change(self._current(), given(provider_profile=name, model=model))
        else:
            self._plan = evolve(self._plan, model=model, profile=name or self._plan.profile)
            self._announce_plan(is_fresh=False)
        self._screen.note(f"The model is now {model}.")

    def cd(self, typed: str) -> None:
        session = self._current() if self._session_id else None
        here = session.workspace if session else self._plan.workspace
        folder = os.path.realpath(os.path.join(here, os.path.expanduser(typed)))
        if not os.path.isdir(folder):
            raise ClientError(f"There is no folder at {folder}.")
        if session:
            self._change(session, {"workspace": folder, "family_revision": session.family_revision})
        else:
            self._plan = evolve(self._plan, workspace=folder)
            self._announce_plan(is_fresh=False)
        self._screen.note(f"Now in {folder_name(folder)}.")

    def compact(self, _: str) -> None:
        path = session_path(self._current("compact").id, "compaction")
        request = Request("POST", path, body={}, work_seconds_max=COMPACTION_SECONDS_MAX)
        try:
            result = self._client.link.ask(request, reading.Compaction)
        except Refused as refusal:
            raise _worded(refusal) from None
        if result.failure:
            raise ClientError(f"The conversation was not compacted. {result.failure.detail}")
        if result.state == "unchanged":
            self._screen.note("There is too little to compact.")

    def context(self, _: str) -> None:
        session = self._current("show")
        self._post(reading.context(self._client, session.id))
        if session.spent:
            self._screen.note(figures.spending(session.spent.family))

    def begin(self, session: Session | None) -> None:
        if session:
            self._governed.add(session.root_id)
            self.open(session.id)
        else:
            self._announce_plan(is_fresh=True)

    def _announce_plan(self, *, is_fresh: bool) -> None:
        providers = self._client.providers()[0]
        profile = providers.profiles.get(self._plan.profile or providers.default_profile or "")
        model = self._plan.model or (profile.model if profile else None)
        self._post(Planned(self._plan, model, is_fresh))

    def _current(self, verb: str = "change") -> Session:
        if self._session_id is None:
            raise ClientError(f"There is nothing to {verb} yet. Send a message first.")
        return self._client.session(self._session_id)

    def _change(self, session: Session, patch: Json) -> None:
        try:
            change = self._client.change_session(session, patch)
        except Refused as refusal:
            raise _worded(refusal) from None
        for warning in change.move.warnings if change.move else ():
            self._screen.warn(warning.detail)
        self._post(reading.facts(self._client, session.id))

    # Choices

    def offer(self, command: str) -> None:
        found: list[Choice] = []
        try:
            self._connection.insist()
            found = self._choices().of(command)
        finally:
            self._post(Offered(command, found))

    def _choices(self) -> Choices:
        return Choices(self._client, self._screen, self._plan, self._session_id)


def _worded(refusal: Refused) -> ClientError:
    return ClientError(_BUSY) if refusal.code == "session_busy" else refusal
