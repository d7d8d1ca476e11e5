"""Telling which name a person meant."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

LIKENESS_MIN = 0.8


def squashed(name: str) -> str:
    """Without its letter case or its separators, so that `sandboxNetwork` is `sandbox_network`."""
    return re.sub(r"[^\w*]|_", "", name.casefold())


def meant(name: str, known: Iterable[str]) -> str | None:
    """The known name that this is, or is a slip for."""
    by_spelling = {squashed(each): each for each in known}
    closest = get_close_matches(squashed(name), by_spelling, 1, LIKENESS_MIN)
    return by_spelling[closest[0]] if closest else None
