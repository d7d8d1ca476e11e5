"""A server as a child process.

The SDK's own transport puts no limit on a line, and leaves the server behind if we are killed.
"""

import json
import os
import sys
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import mcp_types as types
import trio
from mcp.shared.message import SessionMessage

from owners.common.text import mend
from owners.runtime.mcp.offers import Trouble
from owners.runtime.mcp.sdk.wire import MESSAGE_BYTES_MAX, TOO_LARGE, Channel
from owners.settings.mcp import Server
from owners.workspace.kernel.launch import Launch, deactivate, hang_up

STDERR_BYTES_KEPT = 64 * 1024
NOISE_PAUSE_SECONDS = 0.005  # After each read of what is not a message, so a flood costs little.
LAST_WORDS_SECONDS_MAX = 1.5


class Stdio:
    def __init__(self, server: Server, folder: str, variables: Mapping[str, str]) -> None:
        environment = dict(variables)
        if sys.prefix != sys.base_prefix:
            deactivate(environment, sys.prefix)
        definition = server.definition
        command = [os.path.expanduser(definition.command or ""), *definition.arguments]
        self._launch = Launch("keeper", [folder, *command], environment | server.environment, {})
        self._stderr = bytearray()

    @property
    def last_words(self) -> str:
        return self._stderr.decode(errors="replace").strip()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Channel]:
        try:
            process = await self._launch.spawn()
        except OSError as error:
            raise Trouble(f"could not be started: {error.strerror}.") from None
        assert process.stdin and process.stdout and process.stderr
        stdin = process.stdin

        async def send(message: SessionMessage) -> None:
            line = message.message.model_dump_json(by_alias=True, exclude_unset=True)
            await stdin.send_all(line.encode() + b"\n")

        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._drain, process.stderr)
                yield _Messages(process.stdout), send
                nursery.cancel_scope.cancel()
        finally:
            self._stderr += (await self._hang_up(process)).encode()

    async def _hang_up(self, process: trio.Process) -> str:
        """Reads stderr to its end first, where the keeper says how the server ended."""
        assert process.stdin and process.stderr
        with trio.move_on_after(LAST_WORDS_SECONDS_MAX, shield=True):
            await process.stdin.aclose()
            await self._drain(process.stderr)
        return await hang_up(process)

    async def _drain(self, stderr: trio.abc.ReceiveStream) -> None:
        async for chunk in stderr:
            self._stderr += chunk
            del self._stderr[:-STDERR_BYTES_KEPT]
            await trio.sleep(NOISE_PAUSE_SECONDS)


class _Messages:
    """The messages on a stream, without the banners and logs that servers print among them."""

    def __init__(self, stream: trio.abc.ReceiveStream) -> None:
        self._stream = stream
        self._partial = bytearray()
        self._lines: deque[bytearray] = deque()

    def __aiter__(self) -> "_Messages":
        return self

    async def __anext__(self) -> SessionMessage:
        while True:
            while self._lines:
                if message := _parse(self._lines.popleft()):
                    return SessionMessage(message)
                await trio.sleep(NOISE_PAUSE_SECONDS)
            if not (chunk := await self._stream.receive_some()):
                raise StopAsyncIteration
            self._partial += chunk
            if len(self._partial) > MESSAGE_BYTES_MAX:
                raise Trouble(TOO_LARGE)
            if b"\n" in chunk:
                *lines, self._partial = self._partial.split(b"\n")
                self._lines.extend(line for line in lines if line.find(b'"jsonrpc"') >= 0)
                if not self._lines:
                    await trio.sleep(NOISE_PAUSE_SECONDS)


def _parse(line: bytearray) -> types.JSONRPCMessage | None:
    text = line[line.find(b"{") :].decode(errors="replace")  # A banner may lack its newline.
    with suppress(ValueError):
        return types.jsonrpc_message_adapter.validate_json(text, by_name=False)
    with suppress(ValueError, RecursionError):
        loose = json.loads(text)
        with suppress(ValueError):  # JavaScript cuts strings in the middle of an emoji.
            mended = mend(json.dumps(loose, ensure_ascii=False))
            return types.jsonrpc_message_adapter.validate_json(mended, by_name=False)
        if isinstance(loose, dict) and "method" not in loose:  # Somebody is waiting for it.
            error = types.ErrorData(code=types.PARSE_ERROR, message="not a JSON-RPC response")
            return types.JSONRPCError(jsonrpc="2.0", id=loose.get("id"), error=error)
    return None
