"""The session of a run: a new one with this shell's environment, or an old one changed to suit."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from daemon.cli.policy.wishes import Wishes
from daemon.cli.profiles import Profiles
from daemon.cli.prompt import mend
from daemon.cli.reloading import reload_before_run
from daemon.cli.screen import Screen
from daemon.client.api import Client, new_id
from daemon.client.decoding import Json
from daemon.client.errors import ClientError, Refused, Unavailable
from daemon.client.launching import environment_without_keys
from daemon.client.shapes import Session

_OBSTACLES = {
    "session_busy": "it is busy. Wait until it is idle, or leave out {flag} to join its turn.",
    "precondition_failed": "it has just been changed by someone else. Try again.",
    "family_changed": "its family has just changed. Try again.",
}


def workspace_of(folder: Path | None) -> str:
    try:
        return str(folder or os.getcwd())
    except FileNotFoundError:
        raise ClientError("The current folder has been deleted. Name one with -C.") from None


def _variables() -> dict[str, str]:
    return {
        name: value
        for name, value in environment_without_keys().items()
        if name and mend(name + value) == name + value
    }


@contextmanager
def discarded_if_refused(client: Client, new: Session) -> Iterator[None]:
    """A mistyped option leaves no empty session behind."""
    try:
        yield
    except Refused:
        with suppress(ClientError):
            client.delete_session(new)
        raise


class Opener:
    def __init__(self, client: Client, profiles: Profiles, screen: Screen) -> None:
        self._client, self._profiles, self._screen = client, profiles, screen

    def create(self, folder: Path | None, model: str | None, wishes: Wishes) -> Session:
        workspace = workspace_of(folder)
        self._profiles.check_before_starting()
        self._profiles.ensure_default(self._client)
        self._client.link.require("session_environment")
        session = self._client.create_session(new_id(), workspace, model or None)
        with discarded_if_refused(self._client, session):
            wishes.apply(self._client, session.id)
            self._send_environment(session)
        return session

    def latest(self, folder: Path | None) -> str:
        """The ID of the root that was last active in the folder."""
        workspace = workspace_of(folder)
        if self._client.link.home.root.exists():
            for row in self._client.recent_sessions(workspace, 1):
                return row.id
        raise ClientError(
            f"There is no session in {workspace} to continue. Leave out --continue to begin one."
        )

    def resume(self, prefix: str, folder: Path | None, model: str | None) -> Session:
        client = self._client
        if not client.link.home.root.exists():
            raise ClientError(f"There are no sessions in {client.link.home.root} yet.")
        session = client.session(client.resolve_session(prefix))
        client.record_visit(session.id)
        self._profiles.compare(client.providers()[0], session.provider_profile)
        if folder and str(folder) != (old_folder := session.workspace):
            move = {"workspace": str(folder), "family_revision": session.family_revision}
            session = self._change(session, move, "-C")
            self._screen.line(f"Moved the session from {old_folder} to {session.workspace}.")
        if model and model != (old_model := session.model):
            session = self._change(session, {"model": model}, "-m")
            self._screen.line(f"Changed the session's model from {old_model} to {session.model}.")
        if session.composition.needs_reload and not session.status.run_id:
            reload_before_run(client, self._screen, session)
            session = client.session(session.id)
        return session

    def _send_environment(self, session: Session) -> None:
        try:
            self._client.set_environment(session.id, _variables())
        except Refused as refusal:
            if refusal.status != 413:
                raise
            with suppress(ClientError):
                self._client.delete_session(session)
            raise ClientError(
                "This shell's variables are too large to give to the session's tools. "
                "Leave the largest out, with `env -u NAME creche ...`."
            ) from None

    def _change(self, session: Session, patch: Json, flag: str) -> Session:
        try:
            change = self._client.change_session(session, patch)
        except Refused as refusal:
            why = _OBSTACLES.get(refusal.code, "").format(flag=flag) or refusal
            raise ClientError(
                f"{flag} could not change the session: {why}\nThe prompt was not sent."
            ) from None
        except Unavailable as error:
            raise ClientError(
                f"{error}\n{flag} may or may not have changed the session. "
                "The prompt was not sent, so it is safe to run the command again."
            ) from None
        for warning in change.move.warnings if change.move else ():
            self._screen.warn(warning.detail)
        return change.session
