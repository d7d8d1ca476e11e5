"""`creche reload`, and the reload that comes before a run."""

from daemon.cli.screen import EXIT_FAILED, Screen
from daemon.client.api import Client
from daemon.client.errors import ClientError, Refused, Unavailable
from daemon.client.shapes import Session

_WHAT = "skills, instruction files and MCP servers"


class _Busy(ClientError):
    pass


def _reload(client: Client, screen: Screen, session_id: str) -> None:
    screen.hint("Reloading…")
    try:
        outcome = client.reload(session_id)
    except Refused as refusal:
        if refusal.code == "session_busy":
            raise _Busy("It is busy. Try again when it is idle.") from None
        raise
    except Unavailable:
        if client.session(session_id).composition.needs_reload:
            raise
        return  # only the reply was lost
    for warning in outcome.warnings:
        screen.warn(warning.detail)
    if outcome.failure:
        raise ClientError(outcome.failure.detail)


def reload_before_run(client: Client, screen: Screen, session: Session) -> None:
    try:
        _reload(client, screen, session.id)
    except _Busy:
        return
    except ClientError as error:
        screen.warn(f"The session keeps its old {_WHAT}, since it could not be reloaded. {error}")
    else:
        screen.note(f"Reloaded the session's {_WHAT}.")


def reload(client: Client, screen: Screen, prefix: str | None) -> int:
    if prefix is not None:
        session_ids = [client.resolve_session(prefix)]
    elif not (session_ids := [row.id for row in client.sessions(needs_reload="true", scope="all")]):
        screen.report("No session needs a reload.")
    status = 0
    for session_id in session_ids:
        try:
            _reload(client, screen, session_id)
        except ClientError as error:
            screen.error(f"{session_id} was not reloaded. {error}")
            status = EXIT_FAILED
        else:
            screen.report(f"Reloaded {session_id}.")
    return status
