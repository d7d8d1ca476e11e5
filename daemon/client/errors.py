"""How a request can fail. Every message is fit to show, and holds no secret."""

from collections.abc import Iterator
from contextlib import contextmanager

GONE = (404, 410)
"""The statuses for what has been deleted."""


class ClientError(Exception):
    pass


class NoDaemon(ClientError):
    """No daemon is ready. Only the home lock says so; a reply, however bad, never does."""


class Unavailable(ClientError):
    """A later try may work. What was sent may or may not have taken effect."""

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class Refused(ClientError):
    """The daemon said no. Branch on `status` and `code`; the message is for people."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


@contextmanager
def when_refused(*causes: int | str, say: str | None = None) -> Iterator[None]:
    """On a refusal with such a status or code, fail in other words, or leave the block quietly."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in causes and refusal.code not in causes:
            raise
        if say:
            raise ClientError(say) from None


class ProtocolError(ClientError):
    """The daemon sent something that the protocol does not allow."""

    def __init__(self, what: str) -> None:
        super().__init__(f"The daemon broke the protocol: {what}.")


class Mismatch(ClientError):
    """The daemon speaks another protocol, or lacks a capability."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The running daemon {what}. Stop it with `creche stop`; "
            "the next `creche run` starts one that matches."
        )
