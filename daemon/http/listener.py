"""Accepting connections, and keeping each one's faults to itself.

Hypercorn's own `serve` exits the process when one connection raises, and lets a stalled reader
block a write, and so a shutdown, for ever. So we accept, and give Hypercorn one stream at a time.
"""

import errno
import logging
import os
import socket
import struct
from contextlib import suppress
from typing import Any, NoReturn, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext

from daemon import memory
from daemon.claim import StartupError
from daemon.listening import bracketed, local_url

log = logging.getLogger(__name__)

CONNECTIONS_MAX = 4096
HEAD_BYTES_MAX = 16 * 1024
"""Of a head that is still incomplete. A longer one that comes in one read is taken."""
CROWD_MIN = 50
WRITE_SECONDS_MAX = 15.0
IDLE_SECONDS_MAX = 5.0
"""How long a connection may take to deliver the head of its next request."""


async def _stay_on_http_1(*_: object) -> None:
    """Hypercorn has no switch for cleartext HTTP/2, which it would enter before any check."""


H11Protocol._check_protocol = _stay_on_http_1  # type: ignore[method-assign, assignment]


class _Connection:
    """The stream that Hypercorn sees. Closing it also ends every task that serves it."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self.socket = stream.socket
        self.send_eof = stream.send_eof
        self.scope = trio.CancelScope()
        self.context = WorkerContext(max_requests=None)
        self._stream = stream

    async def serve(self, app: ASGIWrapper, config: Config) -> None:
        await TCPServer(app, config, self.context, cast(Any, {}), cast(Any, self))

    async def receive_some(self, bytes_max: int) -> bytes:
        data = b""
        try:
            data = await self._stream.receive_some(bytes_max)
            return data
        finally:
            if not data:  # or Hypercorn would keep the socket until its idle timer ran out
                await self.context.terminated.set()

    async def send_all(self, data: bytes) -> None:
        # Nearly every write fits the socket's buffer, and needs neither a timer nor a checkpoint.
        with suppress(OSError):
            data = data and data[os.write(self.socket.fileno(), data) :]
        if not data:
            return
        try:
            with trio.fail_after(WRITE_SECONDS_MAX):
                await self._stream.send_all(data)
        except (trio.TooSlowError, trio.BrokenResourceError) as error:
            self.abort()
            raise trio.BrokenResourceError from error

    async def aclose(self) -> None:
        self.socket.close()
        self.scope.cancel()

    def abort(self) -> None:
        with suppress(OSError):  # reset, so that the kernel too drops what is unsent
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()
        self.scope.cancel()


async def bind(host: str, port: int | None, last_port: int) -> trio.SocketListener:
    wanted = last_port if port is None else port
    try:
        (listener,) = await trio.open_tcp_listeners(wanted, host=host)
    except OSError as error:
        is_the_port = error.errno in (errno.EADDRINUSE, errno.EACCES)
        if is_the_port and port is None and last_port:
            return await bind(host, 0, 0)
        way_out = "another with --port" if is_the_port else "an address of this machine with --host"
        raise StartupError(
            f"Cannot listen on {bracketed(host)}:{wanted}: {error.strerror}. Choose {way_out}."
        ) from None
    return listener


class Listener:
    def __init__(self, bound: trio.SocketListener, app: Any) -> None:
        self.url = local_url(*bound.socket.getsockname()[:2])
        self.connections: set[_Connection] = set()
        self._bound, self._app = bound, ASGIWrapper(app)
        self._accepting = trio.CancelScope()
        self._config = Config()
        self._config.errorlog = log
        self._config.h11_max_incomplete_size = HEAD_BYTES_MAX
        self._config.include_server_header = False
        self._config.keep_alive_timeout = IDLE_SECONDS_MAX
        self._config.keep_alive_max_requests = 2**53
        self._all_closed = trio.Event()
        self._crowd = 0

    async def serve(self) -> NoReturn:
        async with trio.open_nursery() as handlers:
            try:
                with self._accepting:
                    await trio.serve_listeners(
                        self._handle, [self._bound], handler_nursery=handlers
                    )
                await trio.sleep_forever()
            finally:
                for connection in self.connections:  # Hypercorn shields its writes
                    connection.abort()
        raise AssertionError("unreachable")

    async def drain(self) -> None:
        """Stop accepting, close idle connections, and let the replies under way finish."""
        self._accepting.cancel()
        for connection in list(self.connections):
            await connection.context.terminated.set()
        if self.connections:
            await self._all_closed.wait()

    async def _handle(self, stream: trio.SocketStream) -> None:
        if len(self.connections) >= CONNECTIONS_MAX or self._accepting.cancel_called:
            return
        connection = _Connection(stream)
        self.connections.add(connection)
        self._crowd = max(self._crowd, len(self.connections))
        try:
            with connection.scope:
                await connection.serve(self._app, self._config)
        except Exception as error:
            # Only the kind: the message may quote what the peer sent, a token included.
            log.warning("Dropped a connection after %s", type(error).__name__)
        finally:
            self.connections.remove(connection)
            if self._accepting.cancel_called and not self.connections:
                self._all_closed.set()
            elif self._crowd >= max(CROWD_MIN, 4 * len(self.connections)):
                self._crowd = len(self.connections)  # three quarters of a crowd have left
                memory.give_back()
