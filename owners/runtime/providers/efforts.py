"""Which effort to ask of a model that lacks the one that was wanted.

A level that a server has refused is avoided like any feature, under a name of its own.
"""

from collections.abc import Set

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
"""Every level that a provider knows. Which of them a given model takes, only it can say."""


def feature(level: str) -> str:
    return f"effort:{level}"


def nearest(wanted: str | None, avoid: Set[str]) -> str | None:
    """Of two as near, the less extreme. None if no level is left."""
    if wanted not in EFFORTS:  # a profile may name one that only its server knows
        return wanted

    def distances(level: str) -> list[int]:
        return [abs(EFFORTS.index(level) - EFFORTS.index(other)) for other in (wanted, "medium")]

    # To ask for a little thought is not to ask for none.
    levels = EFFORTS if wanted == "none" else EFFORTS[1:]
    return min((lv for lv in levels if feature(lv) not in avoid), key=distances, default=None)
