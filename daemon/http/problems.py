"""The one place where a refusal gets its HTTP status."""

from collections.abc import Mapping
from http import HTTPStatus

from owners.common.refusal import Refusal
from owners.common.shapes import Json
from owners.session.views import Rejection

STATUSES = {
    "invalid": 400,
    "forbidden": 403,
    "missing": 404,
    "conflict": 409,
    "gone": 410,
    "stale": 412,
    "too_large": 413,
    "full": 429,
    "broken": 500,
    "unavailable": 503,
}


class HttpRefusal(Refusal):
    """For what only HTTP can get wrong."""

    def __init__(
        self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__("invalid", code, detail)
        self.status, self.headers = status, headers or {}


def document(refusal: Refusal) -> Json:
    problem = refusal.problem
    status = refusal.status if isinstance(refusal, HttpRefusal) else STATUSES[problem.kind]
    head = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    return head | {"code": problem.code, "detail": problem.detail} | refusal.members


def fill_in(value: object) -> object:
    """For the JSON encoder, when it meets what a view has left to the front end."""
    if not isinstance(value, Rejection):
        raise TypeError(type(value))
    whole = document(Refusal.repeating(value.problem))
    return whole["status"] if value.status_only else whole
