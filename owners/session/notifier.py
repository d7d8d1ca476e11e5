"""Running the user's command when a turn ends or an approval waits. Nothing waits for it."""

import logging
import os
from contextlib import suppress
from typing import NoReturn

import attrs
import orjson
import trio

from owners.common.shapes import Json
from owners.session import views
from owners.settings.handle import Settings
from owners.workspace.handle import Workspaces
from owners.workspace.kernel.launch import Launch, hang_up
from owners.workspace.sandbox.variables import without_secrets
from store.database import StorageError
from store.tables.approvals import Approval
from store.tables.conversation import Session

log = logging.getLogger(__name__)

QUEUED_EVENTS_MAX = 256
COMMAND_SECONDS_MAX = 30.0
ANSWER_CHARS_MAX = 2000

# The reaper's stdin must stay open, since its closing is what ends the command with the daemon.
_FEED_ONE_LINE = ("/bin/sh", "-c", 'head -n 1 | exec "$@" >/dev/null 2>&1; echo $?', "notify")


class Notifier:
    def __init__(self, settings: Settings, workspaces: Workspaces) -> None:
        self._settings, self._workspaces = settings, workspaces
        self._queue, self._events = trio.open_memory_channel[Json](QUEUED_EVENTS_MAX)

    def turn_ended(self, session: Session, answer: str = "") -> None:
        if session.last_turn and self._command():
            answer = self._settings.redact(answer)[:ANSWER_CHARS_MAX]
            self._tell("turn_ended", session, turn=attrs.asdict(session.last_turn), answer=answer)

    def approval_waits(self, session: Session, approval: Approval) -> None:
        if self._command():
            self._tell("approval_waiting", session, approval=views.approval(approval))

    def _command(self) -> list[str]:
        return self._settings.latest.groups.policy.notify_command

    def _tell(self, event: str, session: Session, **facts: object) -> None:
        about = {
            "id": session.id,
            "name": self._settings.redact(session.name or session.automatic_name),
            "workspace": session.workspace,
            "parent_id": session.parent_id,
        }
        try:
            self._queue.send_nowait({"event": event, "session": about, **facts})
        except trio.WouldBlock:
            log.warning("The notify command is behind, so a %s event was dropped", event)

    async def run(self) -> NoReturn:
        """One at a time, so that they arrive in order. The command's words stay out of the log."""
        while True:
            event = await self._events.receive()
            try:
                if (command := self._command()) and (status := await self._send(command, event)):
                    log.warning("The notify command exited with status %d", status)
            except trio.TooSlowError:
                log.warning("The notify command was killed after %d s", COMMAND_SECONDS_MAX)
            except OSError as error:
                log.warning("The notify command could not start: %s", error.strerror)
            except StorageError as error:
                log.warning("The notify command could not start: %s", error)

    async def _send(self, command: list[str], event: Json) -> int:
        program = os.path.expanduser(command[0])  # noqa: ASYNC240
        arguments = ["/", *_FEED_ONE_LINE, program, *command[1:]]
        environment = without_secrets(
            await self._workspaces.environment(), self._settings.secrets()
        )
        process = await Launch("program_reaper", arguments, environment, {}).spawn()
        assert process.stdin and process.stdout
        try:
            with trio.fail_after(COMMAND_SECONDS_MAX):
                with suppress(trio.BrokenResourceError):
                    await process.stdin.send_all(orjson.dumps(event) + b"\n")
                return int(await process.stdout.receive_some() or 1)
        finally:
            await hang_up(process)
