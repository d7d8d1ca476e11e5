"""The connections that sessions share, and who holds each."""

import math
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from owners.common.refusal import Refusal
from owners.runtime.mcp.connection import Connection, Environment, unavailable
from owners.runtime.mcp.offers import Fault
from owners.settings.mcp import Server, runs_in_workspace

CONNECTIONS_MAX = 128
LINGER_SECONDS = 300.0
PROBES_MAX = 16
PROBES_WAITING_MAX = 256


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
        self._connect = partial(Connection, secrets, environment)
        self._holders: dict[Connection, set[object]] = {}  # Has every connection, held or not.
        self._newest: dict[str, Server] = {}
        self._probes = trio.CapacityLimiter(PROBES_MAX)

    def hold(self, server: Server, workspace: str, holder: object) -> Connection:
        """Begins to connect, unless another session has."""
        folder = self._folder_of(server, workspace)
        self._newest[server.name] = server
        for connection in self._open():
            if (connection.server, connection.folder) == (server, folder):
                break
        else:
            connection = self._connect(server, folder, self._claim_room)
            self._nursery.start_soon(self._run, connection)
        self._holders.setdefault(connection, set()).add(holder)
        connection.lifetime.deadline = math.inf
        self._close_outdated()
        return connection

    def release(self, holder: object) -> None:
        for connection, holders in self._holders.items():
            if holders == {holder}:
                connection.lifetime.deadline = trio.current_time() + LINGER_SECONDS
            holders.discard(holder)
        self._close_outdated()

    def retain(self, names: Collection[str]) -> None:
        """Connections of any other name close as soon as nobody holds them."""
        self._newest = {name: server for name, server in self._newest.items() if name in names}
        self._close_outdated()

    async def probe(self, server: Server) -> None:
        """Connect, list and hang up. Raises a Refusal that says what went wrong."""
        if self._probes.statistics().tasks_waiting >= PROBES_WAITING_MAX:
            raise unavailable("Too many MCP servers are being tried. Retry.")
        connection = self._connect(server, self._folder_of(server, "~"))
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

    def _close_outdated(self) -> None:
        for connection, holders in self._holders.items():
            if not holders and connection.server != self._newest.get(connection.server.name):
                connection.lifetime.cancel()

    def _claim_room(self) -> None:
        running = [each for each in self._open() if each.is_running]
        if len(running) < CONNECTIONS_MAX:
            return
        if not (unheld := [each for each in running if not self._holders[each]]):
            raise Fault(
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
