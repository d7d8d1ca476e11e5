"""A change to a file, as it appears in a trace."""

from __future__ import annotations

import difflib
import io
import re

from .wire import Message

CONTEXT_LINES = 3
LINE_PAIRS_MAX = 4_000_000  # Comparing takes time in proportion to old lines times new lines.
DIFF_CHARS_MAX = 32_000  # More than a trace holds: the daemon redacts, then makes the last cut.


def unavailable(path: str, reason: str) -> Message:
    return {"kind": "unavailable", "path": path, "reason": reason}


def describe_change(path: str, before: str, after: str) -> Message:
    old, new = _lines(before), _lines(after)
    # Leaving out the common ends keeps a small edit of a large file cheap.
    skipped = max(_common_lines(old, new) - CONTEXT_LINES, 0)
    old, new = old[skipped:], new[skipped:]
    trailing = max(_common_lines(old[::-1], new[::-1]) - 2 * CONTEXT_LINES, 0)
    old, new = old[: len(old) - trailing], new[: len(new) - trailing]
    if len(old) * len(new) > LINE_PAIRS_MAX:
        return unavailable(path, "The change was too large to compare.")

    lines = list(difflib.unified_diff(old, new, path, path, n=CONTEXT_LINES))
    signs = [line[0] for line in lines[2:]]
    return {
        "kind": "diff",
        "path": path,
        "diff": "".join(_finish(line, skipped) for line in lines)[:DIFF_CHARS_MAX],
        "added": signs.count("+"),
        "removed": signs.count("-"),
    }


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()  # `splitlines` also splits at form feeds.


def _common_lines(old: list[str], new: list[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(old, new)) if a != b)
    return next(differing, min(len(old), len(new)))


def _finish(line: str, skipped: int) -> str:
    if line.startswith("@@"):
        return re.sub(r"(?<=[-+])\d+", lambda start: str(int(start.group()) + skipped), line)
    return line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
