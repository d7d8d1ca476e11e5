"""The one way an owner says no."""

from collections.abc import Mapping

from store.rows import Problem

DETAIL_CHARS_MAX = 4096


class Refusal(Exception):
    """A request was turned down. It is a reply, never a fault of the owner that raised it."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        *,
        headers: Mapping[str, str] | None = None,
        **members: object,
    ) -> None:
        super().__init__(detail)
        self.problem = Problem(status, code, detail[:DETAIL_CHARS_MAX])
        self.headers = headers or {}
        self.members = members
        """Further members of the problem document, such as `decision`."""

    @classmethod
    def repeating(cls, problem: Problem, **members: object) -> "Refusal":
        return cls(problem.status, problem.code, problem.detail, headers=None, **members)

    @property
    def is_final(self) -> bool:
        """A final refusal may be stored as a decision. Any other invites a retry."""
        return self.problem.status < 500


def invalid(detail: str) -> Refusal:
    return Refusal(400, "invalid_request", detail)


def no_such_session() -> Refusal:
    return Refusal(404, "session_not_found", "No session has this ID. List /sessions to find it.")


def draining() -> Refusal:
    return Refusal(503, "draining", "The daemon is stopping. Retry when it is back.")


def being_deleted(status: int = 409) -> Refusal:
    return Refusal(status, "session_deleting", "The session is being deleted.")


def closed() -> Refusal:
    return Refusal(409, "session_closed", "The session is closed. Fork it to go on from there.")


def busy() -> Refusal:
    return Refusal(409, "session_busy", "The session is busy. Wait, or interrupt it first.")
