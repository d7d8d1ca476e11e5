"""Keeping the daemon's secrets out of text."""

import json
import re
from collections.abc import Collection
from functools import lru_cache

from owners.common.text import mend

SECRET_CHARS_MIN = 8  # Anything shorter is a placeholder such as "none", and turns up in prose.

SPELLINGS_CACHED_MAX = 4096

REDACTED = "[secret withheld by creche]"


@lru_cache(maxsize=SPELLINGS_CACHED_MAX)
def _spellings(secret: str) -> set[str]:
    """As it is, as JSON escapes it, and for such as a PEM key, each line of its body."""
    escaped = (json.dumps(secret, ensure_ascii=ascii)[1:-1] for ascii in (True, False))
    lines = (line for line in secret.splitlines() if re.fullmatch(r"\S{20,}", line))
    return {secret, *escaped, *lines} if len(secret) >= SECRET_CHARS_MIN else set()


def redact(text: str, known: Collection[str]) -> str:
    if found := [form for secret in known for form in _spellings(secret) if form in text]:
        longest_first = sorted(found, key=len, reverse=True)
        text = re.sub("|".join(map(re.escape, longest_first)), REDACTED, text)
    return mend(text)
