"""The connections that sessions share, and a session's hold on one."""

import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from owners.common.refusal import Refusal
from owners.runtime.mcp.connection import Connection, Environment
from owners.runtime.mcp.offers import BadRequest, Prompt, Trouble
from owners.settings.mcp import Server, runs_in_workspace
from owners.tools.declaration import Tool
from store.rows import Reason

CONNECTIONS_MAX = 128
LINGER_SECONDS = 300.0
PROBES_MAX = 16
PROBES_WAITING_MAX = 256


class Lease:
    """A server that is neither ready nor failed is still starting."""

    def __init__(self, connection: Connection, on_release: Callable[[Connection], None]) -> None:
        self.server = connection.server
        self.connection = connection
        self._on_release: Callable[[Connection], None] | None = on_release

    @property
    def is_ready(self) -> bool:
        return self.connection.is_ready

    @property
    def failure(self) -> Reason | None:
        return self.connection.failure

    @property
    def tools(self) -> Sequence[Tool]:
        """Those of a server that died stay, and a call starts it again."""
        return self.connection.tools

    @property
    def prompts(self) -> Sequence[Prompt]:
        return self.connection.offer.prompts

    @property
    def warnings(self) -> Sequence[Reason]:
        return self.connection.offer.warnings

    @property
    def instructions(self) -> str:
        return self.connection.offer.instructions

    async def settled(self) -> None:
        """Wait until it is ready or has failed."""
        await self.connection.settled()

    def revive(self, now: bool = False) -> None:
        """Start a failed server again, if its backoff has passed or `now` is set."""
        self.connection.revive(now)

    async def render(self, prompt: str, arguments: Mapping[str, str]) -> str:
        if known := next((each for each in self.prompts if each.name == prompt), None):
            _check_arguments(known, arguments)
        try:
            text = await self.connection.ask(lambda peer: peer.render(prompt, arguments))
        except BadRequest as trouble:
            raise Refusal("invalid", "invalid_request", self.connection.explain(trouble)) from None
        except Trouble as trouble:
            raise Refusal(
                "unavailable", "mcp_unavailable", self.connection.explain(trouble)
            ) from None
        return self.connection.clean(text)

    def release(self) -> None:
        if on_release := self._on_release:
            self._on_release = None
            on_release(self.connection)


def _check_arguments(prompt: Prompt, given: Mapping[str, str]) -> None:
    names = [argument.name for argument in prompt.arguments]
    missing = [each.name for each in prompt.arguments if each.required and each.name not in given]
    problems = [f"{name} is missing" for name in missing]
    problems += [f"{name} is unknown" for name in given if name not in names]
    if problems:
        usage = f"The prompt {prompt.name} takes {', '.join(names) or 'no arguments'}"
        raise Refusal("invalid", "invalid_request", f"{usage}: {'; '.join(problems)}.")


class Connections:
    def __init__(
        self,
        nursery: trio.Nursery,
        secrets: Callable[[], Collection[str]],
        environment: Environment,
        own_folder: Path,
    ) -> None:
        """`own_folder` is for servers that ask for none. No repository or agent can write it."""
        self._nursery, self._own_folder = nursery, own_folder
        self._secrets, self._environment = secrets, environment
        self._holders: Counter[Connection] = Counter()  # Has every connection, held or not.
        self._newest: dict[str, Server] = {}
        self._probes = trio.CapacityLimiter(PROBES_MAX)

    def lease(self, server: Server, workspace: str) -> Lease:
        """Begins to connect, unless another session has."""
        folder = self._folder_of(server, workspace)
        self._newest[server.name] = server
        for connection in self._open():
            if (connection.server, connection.folder) == (server, folder):
                break
        else:
            connection = Connection(
                server, folder, self._secrets, self._environment, self._claim_room
            )
            self._nursery.start_soon(self._run, connection)
        self._holders[connection] += 1
        connection.lifetime.deadline = math.inf
        self._close_outdated()
        return Lease(connection, self._release)

    def retain(self, names: Collection[str]) -> None:
        """Connections of any other name close as soon as nobody holds them."""
        self._newest = {name: server for name, server in self._newest.items() if name in names}
        self._close_outdated()

    async def probe(self, server: Server) -> None:
        """Connect, list and hang up. Raises a Refusal that says what went wrong."""
        if self._probes.statistics().tasks_waiting >= PROBES_WAITING_MAX:
            raise Refusal(
                "unavailable", "mcp_unavailable", "Too many MCP servers are being tried. Retry."
            )
        connection = Connection(
            server, self._folder_of(server, "~"), self._secrets, self._environment
        )
        async with self._probes, trio.open_nursery() as nursery:
            nursery.start_soon(connection.run)
            await connection.settled()
            failure = connection.failure
            connection.lifetime.cancel()
        if failure:
            raise Refusal("conflict", failure.code, failure.detail)

    async def _run(self, connection: Connection) -> None:
        try:
            await connection.run()
        finally:
            del self._holders[connection]

    def _open(self) -> list[Connection]:
        return [each for each in self._holders if not each.lifetime.cancel_called]

    def _release(self, connection: Connection) -> None:
        if connection in self._holders:
            self._holders[connection] -= 1
            if not self._holders[connection]:
                connection.lifetime.deadline = trio.current_time() + LINGER_SECONDS
                self._close_outdated()

    def _close_outdated(self) -> None:
        for connection, holders in self._holders.items():
            if not holders and connection.server != self._newest.get(connection.server.name):
                connection.lifetime.cancel()

    def _claim_room(self) -> None:
        running = [each for each in self._open() if each.is_running]
        if len(running) < CONNECTIONS_MAX:
            return
        if not (unheld := [each for each in running if not self._holders[each]]):
            raise Trouble(
                f"was not started, as {CONNECTIONS_MAX} connections are in use. Disable some "
                "servers, or give them a fixed cwd so that workspaces share them."
            )
        min(unheld, key=lambda each: each.lifetime.deadline).lifetime.cancel()

    def _folder_of(self, server: Server, workspace: str) -> str | None:
        if (definition := server.definition).transport == "http":
            return None
        if runs_in_workspace(definition.words, definition.cwd):
            return os.path.expanduser(workspace)
        if definition.cwd:
            return os.path.expanduser(definition.cwd)
        with suppress(OSError):  # The server's start then says why.
            self._own_folder.mkdir(mode=0o700, exist_ok=True)
        return str(self._own_folder.absolute())
