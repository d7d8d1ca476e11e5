"""What the user asks of the daemon. Each method blocks, and reports by posting news.

Those that send inputs or change which session is shown are called from one worker, in the order
typed. The others can overtake them, so that Esc is heard during a compaction.
"""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from attrs import evolve

from daemon.cli import figures
from daemon.cli.chat import reading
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
from daemon.cli.sessions.wording import folder_name
from daemon.client.api import new_id, session_path
from daemon.client.approvals import Approvals, Decision
from daemon.client.decoding import Json, given
from daemon.client.errors import ClientError, NoDaemon, Refused, Unavailable
from daemon.client.family import read_family
from daemon.client.shapes import Providers, Session, Summary
from daemon.client.transcript import last_checkpoint
from daemon.client.transport import Request

REPLAYED_ENTRIES_MAX = 100
LISTED_SESSIONS_MAX = 100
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
        for choice in self._family():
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
        finders = {
            "resume": self._sessions,
            "model": self._models,
            "agents": self._family,
            "skills": self._skills,
        }
        choices: list[Choice] = []
        try:
            self._connection.insist()
            choices = finders[command]()
        finally:
            self._post(Offered(command, choices))

    def _sessions(self) -> list[Choice]:
        here = self._plan.workspace
        with suppress(Refused):
            here = self._current().workspace if self._session_id else here
        rows = self._client.recent_sessions(None, LISTED_SESSIONS_MAX)
        choices = []
        for row in sorted(
            rows, key=lambda row: (row.id == self._session_id, row.workspace != here)
        ):
            age = (datetime.now(UTC) - (row.activity_at or datetime.now(UTC))).total_seconds()
            when = f"{figures.duration(age)} ago" if age >= 60 else "just now"
            facts = [
                "this one" if row.id == self._session_id else "",
                "working" if row.status.run_id else when,
                folder_name(row.workspace) if row.workspace != here else "",
            ]
            choices.append(Choice(row.id, row.name or row.id, " · ".join(filter(None, facts))))
        return choices

    def _models(self) -> list[Choice]:
        providers = self._client.providers()[0]
        name = self._current().provider_profile if self._session_id else self._plan.profile
        name, choices = name or providers.default_profile or "", []
        try:
            for row in self._client.models(name):
                window = row.get("effective_context_tokens")
                detail = f"{window:,} tokens" if isinstance(window, int) else ""
                choices.append(Choice(str(row.get("id")), str(row.get("id")), detail))
        except Refused:
            self._screen.warn(f"{name!r} did not list its models. You can still type a name.")
        return choices + [
            Choice(f"@{other}", f"@{other}", f"profile · {profile.model}")
            for other, profile in providers.profiles.items()
            if other != name
        ]

    def _family(self) -> list[Choice]:
        if self._session_id is None:
            return []
        rows = read_family(self._client, self._session_id).rows.values()

        def branch(parent_id: str | None, depth: int) -> list[Choice]:
            choices = []
            for row in sorted((r for r in rows if r.parent_id == parent_id), key=lambda r: r.id):
                shown = "this one · " * (row.id == self._session_id) + doing(row)
                choices.append(Choice(row.id, "  " * depth + (row.address or "main"), shown))
                choices += branch(row.id, depth + 1)
            return choices

        return branch(None, 0) if len(rows) > 1 else []

    def _skills(self) -> list[Choice]:
        if self._session_id:
            skills = reading.skills(self._client, self._session_id)[0]
        else:  # only a session has a catalog
            passing = self._client.create_session(new_id(), self._plan.workspace)
            try:
                skills = reading.skills(self._client, passing.id)[0]
            finally:
                self._client.delete_session(passing)
        usable = (skill for skill in skills if skill.effective_enabled)
        return [Choice(skill.title, skill.title, skill.description) for skill in usable]


def doing(row: Summary) -> str:
    if reason := row.status.blocking_reason:
        return f"waiting: {reason.detail}"
    last = row.activity.lines[-1].text.strip() if row.activity.lines else ""
    return " · ".join(filter(None, ["working" if row.has_work else "idle", last]))


def _worded(refusal: Refused) -> ClientError:
    return ClientError(_BUSY) if refusal.code == "session_busy" else refusal
