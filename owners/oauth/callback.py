"""The way back from the browser: a request to a loopback listener, or its address, pasted."""

import hmac
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn
from urllib.parse import parse_qsl, urlsplit

import trio
from attrs import frozen

from owners.common.refusal import Refusal, invalid

HOST, PATH = "127.0.0.1", "/callback"
HEAD_BYTES_MAX = 64 * 1024  # a browser sends along the cookies of every local server
CONNECTIONS_MAX = 32
REQUEST_SECONDS_MAX = 10.0
REPLY_SECONDS_MAX = 1.0

Parameters = dict[str, str]
"""With a `code`, or an `error`."""


@frozen(repr=False)
class Expected:
    state: str
    in_path: bool = False
    """The state ends the callback's path, for an issuer that may not send a parameter back."""

    def read_address(self, address: str) -> Parameters:
        try:
            url = urlsplit(address)
            parameters = dict(parse_qsl(url.query))
        except ValueError:
            raise invalid("That is no address. Paste all of it, or only its code.") from None
        state = url.path.rpartition("/")[2] if self.in_path else parameters.get("state", "")
        if not parameters.keys() & {"code", "error"}:
            raise invalid("That address has no code. Paste the one where the browser ended up.")
        if not hmac.compare_digest(state.encode(), self.state.encode()):
            raise invalid("That address is not from this login. Open this login's URL again.")
        return parameters

    def read_paste(self, text: str) -> Parameters:
        text = text.strip().strip("\"'<>")
        if re.match("(code|state|error|iss)=", text):
            text = f"?{text}"
        if "?" in text or "://" in text:
            return self.read_address("".join(text.split()))  # a terminal may have wrapped it
        if not re.fullmatch("[!-~]+", text):
            raise invalid("That is neither the callback's address nor a code.")
        return {"code": text}  # which has no state, but is useless without this login's verifier


async def _read_target(stream: trio.SocketStream) -> str | None:
    head = b""
    while b"\r\n\r\n" not in head:
        if len(head) > HEAD_BYTES_MAX or not (data := await stream.receive_some()):
            return None
        head += data
    line = re.match(rb"GET (/[!-~]*) HTTP/1\.[01]\r\n", head)
    return line[1].decode() if line else None


def _page(status: str, text: str) -> bytes:
    return (
        f"HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n"
        "X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\nConnection: close\r\n"
        f"Content-Length: {len(text.encode())}\r\n\r\n{text}"
    ).encode()


def _respond(target: str | None, deliver: Callable[[str], None]) -> bytes:
    if target is None or not target.startswith(PATH):
        return _page("404 Not Found", "creche is waiting here for a login's callback.\n")
    try:
        deliver(target)
    except Refusal as refusal:
        return _page("400 Bad Request", f"{refusal}\n")
    return _page("200 OK", "creche has your answer. Go back to it to see how the login ends.\n")


async def serve(listener: trio.SocketListener, deliver: Callable[[str], None]) -> NoReturn:
    """`deliver` takes each request's address, and refuses a stray one."""
    connections = trio.CapacityLimiter(CONNECTIONS_MAX)

    async def attend(stream: trio.SocketStream) -> None:
        with stream.socket, suppress(trio.BrokenResourceError):
            with trio.move_on_after(REQUEST_SECONDS_MAX):
                page = _respond(await _read_target(stream), deliver)
                with trio.move_on_after(REPLY_SECONDS_MAX, shield=True):  # delivery cancels us
                    await stream.send_all(page)
        connections.release_on_behalf_of(stream)

    async with trio.open_nursery() as nursery:
        while True:
            stream = await listener.accept()
            try:
                connections.acquire_on_behalf_of_nowait(stream)
            except trio.WouldBlock:
                stream.socket.close()
            else:
                nursery.start_soon(attend, stream)
