"""One fault, under the name by which it can be replayed."""

from typing import Self

from attrs import frozen

MODES = {
    "kill": "kill -9 at a crash point",
    "cut": "a power cut at a crash point",
    "sync-cut": "a power cut at a sync",
    "eio": "EIO from a sync",
    "full": "a full disk at a request",
    "delete": "a file deleted at a request",
    "replace": "a file replaced at a request",
}
NONE = "none"
SYNC, REQUEST = "sync", "request"


@frozen
class Fault:
    mode: str
    workload: str
    point: str = ""
    """A crash point, or `SYNC` or `REQUEST`."""
    nth: int = 0

    def __str__(self) -> str:
        return f"{self.mode}/{self.workload}/{self.point}:{self.nth}"

    @classmethod
    def parse(cls, name: str) -> Self:
        mode, workload, place = name.split("/")
        point, nth = place.split(":")
        return cls(mode, workload, point, int(nth))
