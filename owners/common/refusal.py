"""The one way an owner says no."""

from collections.abc import Awaitable
from typing import TypeVar

from store.database import StorageError
from store.rows import Problem, ProblemKind, Reason

T = TypeVar("T")

DETAIL_CHARS_MAX = 4096


class Refusal(Exception):
    """A request was turned down. It is a reply, never a fault of the owner that raised it."""

    def __init__(self, kind: ProblemKind, code: str, detail: str, **members: object) -> None:
        super().__init__(detail)
        self.problem = Problem(kind, code, detail[:DETAIL_CHARS_MAX])
        self.members = members
        """Further members of the problem document, such as `decision`."""

    @classmethod
    def repeating(cls, problem: Problem, **members: object) -> "Refusal":
        return cls(problem.kind, problem.code, problem.detail, **members)

    @property
    def reason(self) -> Reason:
        return Reason(self.problem.code, self.problem.detail)

    @property
    def is_final(self) -> bool:
        """A final refusal may be stored as a decision. Any other invites a retry."""
        return self.problem.kind not in ("unavailable", "broken")


REFUSALS = (Refusal, StorageError)
"""All that is no bug."""


def as_refusal(error: Refusal | StorageError) -> Refusal:
    return error if isinstance(error, Refusal) else Refusal("unavailable", error.code, str(error))


async def or_refusal(work: Awaitable[T]) -> T | Refusal:
    try:
        return await work
    except REFUSALS as error:
        return as_refusal(error)


def invalid(detail: str) -> Refusal:
    return Refusal("invalid", "invalid_request", detail)


def no_such_session() -> Refusal:
    return Refusal(
        "missing", "session_not_found", "No session has this ID. List /sessions to find it."
    )


def draining() -> Refusal:
    return Refusal("unavailable", "draining", "The daemon is stopping. Retry when it is back.")


def being_deleted(kind: ProblemKind = "conflict") -> Refusal:
    return Refusal(kind, "session_deleting", "The session is being deleted.")


def closed() -> Refusal:
    return Refusal(
        "conflict", "session_closed", "The session is closed. Fork it to go on from there."
    )


def busy() -> Refusal:
    return Refusal("conflict", "session_busy", "The session is busy. Wait, or interrupt it first.")
