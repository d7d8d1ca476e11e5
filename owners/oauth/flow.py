"""A login that is under way, which lives in memory only, and how its ID is remembered."""

import hmac
import json
import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Literal
from urllib.parse import quote
from uuid import UUID

import trio
from attrs import evolve

from owners.common.refusal import Refusal
from owners.common.shapes import Json
from owners.oauth import callback
from owners.oauth.callback import Expected, Parameters
from owners.oauth.issuer import failure
from owners.oauth.providers import FlowKind
from store.tables.logins import Login, Outcome

URL_CHARS_MAX = 4096
UNHEARD_PORT = 47615
"""What the callback's address names when nothing is to listen, and the client fixes no port."""

_URI_PUNCTUATION = "%/:=&?~#+!$,;'@()*[]"
_BROWSER = (
    "Open the URL and log in. If the browser is on another machine, it will end on a page that "
    "does not load: paste that page's address."
)
_MANUAL = (
    "Open the URL and log in. The browser will end on a page that does not load: paste that "
    "page's address."
)


class Flow:
    def __init__(self, record: Login, kind: FlowKind) -> None:
        self.record, self.kind = record, kind
        self.state: Literal["waiting", "exchanging"] = "waiting"
        self.url: str | None = None
        self.instructions: str | None = None
        self.progress = "Contacting the issuer."
        self.stopped: Outcome | None = None
        """How it is to end, unless its account is saved first."""
        self.dealings = trio.CancelScope()
        """Around all that it does with the issuer and the user, but not around the save."""
        self.announced, self.ended = trio.Event(), trio.Event()
        self._expected: Expected | None = None
        self._answer: Parameters = {}
        self._answered = trio.Event()

    def stop(self, state: Literal["cancelled", "expired"]) -> None:
        self.stopped = self.stopped or Outcome(state)
        self.dealings.cancel()

    def expire_by(self, deadline: int) -> None:
        self.record = evolve(self.record, expires_at=min(self.record.expires_at, deadline))

    def announce(self, url: str, instructions: str) -> None:
        url = quote(url, safe=_URI_PUNCTUATION)
        if len(url) > URL_CHARS_MAX:
            detail = f"The login's URL is over {URL_CHARS_MAX} characters. Shorten the scope."
            raise failure("url_too_long", detail)
        self.url, self.instructions = url, instructions
        self.progress = "Waiting for you to log in."
        self.announced.set()

    def go_on(self, progress: str) -> None:
        """The user has done their part."""
        self.state, self.progress = "exchanging", progress
        self.url = self.instructions = self._expected = None

    def paste(self, text: str) -> None:
        self._take(Expected.read_paste, text)

    def _take(self, read: Callable[[Expected, str], Parameters], text: str) -> None:
        if self._expected is None or self.stopped:
            raise not_waiting()
        self._answer = read(self._expected, text)
        self.go_on("Exchanging the code.")
        self._answered.set()

    async def answer(
        self,
        expected: Expected,
        port: int | None,
        url_for: Callable[[int], str],
        manual: str = _MANUAL,
    ) -> tuple[Parameters, int]:
        """Send the user to the URL for the callback's port. Returns their answer, and that port."""
        listener, instructions = await _listen(port) if self.kind == "browser" else (None, manual)
        with listener.socket if listener else nullcontext():
            port = listener.socket.getsockname()[1] if listener else port or UNHEARD_PORT
            self.announce(url_for(port), instructions)
            self._expected = expected
            async with trio.open_nursery() as nursery:
                if listener:
                    deliver = partial(self._take, Expected.read_address)
                    nursery.start_soon(callback.serve, listener, deliver)
                await self._answered.wait()
                nursery.cancel_scope.cancel()
        return self._answer, port


async def _listen(port: int | None) -> tuple[trio.SocketListener | None, str]:
    try:
        (listener,) = await trio.open_tcp_listeners(port or 0, host=callback.HOST)
    except OSError as error:
        return None, (
            f"creche cannot listen on port {port or 0} ({os.strerror(error.errno or 0)}). "
            "Open the URL, log in, and paste the address where the browser ends up. "
            "Or cancel, and use the device flow if the issuer has one."
        )
    return listener, _BROWSER


def not_waiting() -> Refusal:
    return Refusal(
        "conflict", "login_not_waiting", "This login is not waiting for a code. Read its state."
    )


# How a login's intent is compared, and how long its ID is remembered.


RETENTION_MS = 15 * 60 * 1000


def fingerprint(daemon_key: bytes, login_id: str, request: Json) -> str:
    """Keyed, because a form may hold a secret that is short enough to guess."""
    key = hmac.digest(daemon_key, b"creche login intent", "sha256")
    return hmac.digest(
        key, json.dumps([login_id, request], sort_keys=True).encode(), "sha256"
    ).hex()


def _minted_at(login_id: str) -> int:
    return UUID(login_id).int >> 80


def forget_at(login_id: str, ended_at: int) -> int:
    """Not before the ID would be refused as too old, which is later if its clock was fast."""
    return max(ended_at, _minted_at(login_id)) + RETENTION_MS + 1


def refuse_if_expired(unknown_id: str, now: int) -> None:
    try:
        is_dated = UUID(unknown_id).version == 7
    except ValueError:
        return
    if is_dated and now - _minted_at(unknown_id) > RETENTION_MS:
        detail = "This login's ID is over 15 minutes old. Log in under a new one."
        raise Refusal("gone", "identity_expired", detail)
