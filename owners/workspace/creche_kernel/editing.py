"""The write and edit tools, and their diffs. A file is replaced whole or not at all."""

from __future__ import annotations

import difflib
import io
import itertools
import os
import re
import stat
import threading
from contextlib import suppress

from .calls import Call, Message, Refusal, Result, Workspace
from .reading import open_regular

FILE_BYTES_MAX = 16 * 1024 * 1024
MATCHES_LISTED_MAX = 10
HINT_CHARS_MAX = 200
HINT_LINES_SEARCHED_MAX = 5000
CONTEXT_LINES = 3
LINE_PAIRS_MAX = 4_000_000  # Comparing takes time in proportion to old lines times new lines.
DIFF_CHARS_MAX = 32_000  # More than a trace holds: the daemon redacts, then makes the last cut.

_LINE_END = re.compile(r"\r?\n")

# A cell can edit one file from several calls at once, and each must build on the last.
_changing = threading.Lock()


def write(workspace: Workspace, call: Call, path: str, content: str) -> Result:
    if not os.path.basename(path):
        raise Refusal("`path` must name a file, not a folder.")
    target = os.path.realpath(workspace.resolve(path))
    with _changing:
        existed = os.path.exists(target)
        before = _load(target) if existed else ""
        os.makedirs(os.path.dirname(target), exist_ok=True)
        _replace(target, content)
    change = describe_change(path, before, content)
    verb = "Replaced" if existed else "Created"
    return Result("ok", f"{verb} {path} ({len(content.encode())} bytes).", change=change)


def edit(workspace: Workspace, call: Call, path: str, old: str, new: str) -> Result:
    if not old:
        raise Refusal("`old` is empty. Give the text to replace, or use `write`.")
    if old == new:
        raise Refusal("`old` and `new` are the same, so there is nothing to change.")
    target = os.path.realpath(workspace.resolve(path))
    with _changing:
        if (before := _load(target)) is None:
            raise Refusal(f"{path} is over {FILE_BYTES_MAX} bytes. Change it with shell or python.")
        start, end = _find_once(before, old, path)
        if "\r" not in old:
            new = _with_line_ends_of(before, start, end, new)
        after = before[:start] + new + before[end:]
        _replace(target, after)
    change = describe_change(path, before, after)
    return Result("ok", f"Edited {path} at line {_line_at(before, start)}.", change=change)


def _load(path: str) -> str | None:
    """A file's text, unless it is too large. Bytes that are not UTF-8 survive the round trip."""
    with open_regular(path) as file:
        data = file.read(FILE_BYTES_MAX + 1)
    return data.decode(errors="surrogateescape") if len(data) <= FILE_BYTES_MAX else None


def _find_once(text: str, old: str, path: str) -> tuple[int, int]:
    """Where `old` is. Unless it spells out a CR, each of its LFs also matches a CRLF."""
    plain = text if "\r" in old else text.replace("\r\n", "\n")
    starts: list[int] = []
    while len(starts) <= MATCHES_LISTED_MAX:
        if (start := plain.find(old, starts[-1] + 1 if starts else 0)) < 0:
            break
        starts.append(start)
    if not starts:
        raise Refusal(f"`old` is not in {path}. {_nearest(plain, old)}")
    if len(starts) > 1:
        lines = ", ".join(str(_line_at(plain, start)) for start in starts[:MATCHES_LISTED_MAX])
        count = len(starts) if len(starts) <= MATCHES_LISTED_MAX else f"over {MATCHES_LISTED_MAX}"
        raise Refusal(
            f"`old` is in {path} {count} times, at lines {lines}. "
            "Add neighbouring lines to make it unique."
        )
    start, end = starts[0], starts[0] + len(old)
    if len(plain) == len(text):
        return start, end
    return _before_normalising(text, start), _before_normalising(text, end)


def _before_normalising(text: str, index: int) -> int:
    """The place in `text` that is at `index` once every CRLF is an LF."""
    for crlf in re.finditer("\r\n", text):
        if crlf.start() >= index:
            break
        index += 1
    return index


def _with_line_ends_of(text: str, start: int, end: int, new: str) -> str:
    """Give `new` the line ends of the text that it replaces, or else of the line that it is in."""
    nearby = _LINE_END.search(text, end) or _LINE_END.search(text)
    ends = _LINE_END.findall(text, start, end) or [nearby.group() if nearby else "\n"]
    supply = itertools.chain(ends, itertools.repeat(ends[-1]))
    return re.sub(r"(?<!\r)\n", lambda _: next(supply), new)


def _nearest(text: str, old: str) -> str:
    """Point at the first line of `old` that the file lacks, and at what it has instead."""
    lines = text.split("\n", HINT_LINES_SEARCHED_MAX)[:HINT_LINES_SEARCHED_MAX]
    lines = [line[:HINT_CHARS_MAX] for line in lines]
    wanted = [line[:HINT_CHARS_MAX] for line in old.split("\n") if line.strip()]
    present = set(lines)
    missing = next((line for line in wanted if line not in present), None)
    if missing and (close := difflib.get_close_matches(missing, present, n=1)):
        return f"It has {missing!r} where line {lines.index(close[0]) + 1} has {close[0]!r}."
    return "`read` the file again and copy the text exactly."


def _line_at(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1


def _replace(path: str, text: str) -> None:
    old = os.stat(path) if os.path.exists(path) else None
    if old and not os.access(path, os.W_OK):
        raise Refusal(f"{path} is read-only. If it is meant to change, `chmod` it first.")
    folder = os.path.dirname(path)
    temporary = os.path.join(folder, f".creche-{os.urandom(6).hex()}.tmp")
    fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    try:
        with open(fd, "wb") as file:
            file.write(text.encode(errors="surrogateescape"))
            file.flush()
            if old:
                with suppress(OSError):
                    os.fchown(fd, old.st_uid, old.st_gid)
                os.fchmod(fd, stat.S_IMODE(old.st_mode))
            os.fsync(fd)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
    with suppress(OSError):  # The change is made, and some file systems cannot sync a folder.
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


def describe_change(path: str, before: str | None, after: str) -> Message:
    """As it appears in a trace."""
    unavailable = {"kind": "unavailable", "path": path}
    if before is None:
        return {**unavailable, "reason": "The old file was too large to compare."}
    old, new = _lines(before), _lines(after)
    # Leaving out the common ends keeps a small edit of a large file cheap.
    skipped = max(_common_lines(old, new) - CONTEXT_LINES, 0)
    old, new = old[skipped:], new[skipped:]
    trailing = max(_common_lines(old[::-1], new[::-1]) - 2 * CONTEXT_LINES, 0)
    old, new = old[: len(old) - trailing], new[: len(new) - trailing]
    if len(old) * len(new) > LINE_PAIRS_MAX:
        return {**unavailable, "reason": "The change was too large to compare."}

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
