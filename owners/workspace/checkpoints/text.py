"""Comparing and merging content by its lines, and writing a patch that `git apply` takes."""

import base64
import hashlib
import io
import os
import time
import zlib
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from typing import NamedTuple

CONTEXT_LINES = 3
COMPARED_LINES_MAX = 50_000
COMPARISON_SECONDS_MAX = 2.0
BINARY_PROBE_BYTES = 8000  # As in git.

_BINARY_LINE_BYTES = 52
_LENGTHS = b" ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


class Edit(NamedTuple):
    start: int
    end: int
    lines: list[bytes]


class Side(NamedTuple):
    mode: int
    """As git has it."""
    content: bytes


class _Matcher(SequenceMatcher[bytes]):
    """Some texts would take hours. Past its time it finds no more, and its edits are coarser."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        self._deadline = time.monotonic() + COMPARISON_SECONDS_MAX
        self._is_small = max(len(old), len(new)) <= COMPARED_LINES_MAX

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        if self._is_small and time.monotonic() < self._deadline:
            return super().find_longest_match(alo, ahi, blo, bhi)
        return Match(alo, blo, 0)


def is_binary(*contents: bytes) -> bool:
    return any(b"\0" in content[:BINARY_PROBE_BYTES] for content in contents)


def lines_of(content: bytes) -> list[bytes]:
    return io.BytesIO(content).readlines()


def _common(old: list[bytes], new: list[bytes]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def edits(old: list[bytes], new: list[bytes]) -> list[Edit]:
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    return [
        Edit(head + start, head + end, new[first:last])
        for what, start, end, first, last in _Matcher(old, new).get_opcodes()
        if what != "equal"
    ]


def merge(base: bytes, one: bytes, other: bytes) -> bytes | None:
    """None if the two changed the same lines or neighbouring ones, each in its own way."""
    if base in (one, other) or one == other:
        return other if one == base else one
    if is_binary(base, one, other):
        return None
    old, merged, last = lines_of(base), list[bytes](), None
    for edit in sorted([*edits(old, lines_of(one)), *edits(old, lines_of(other))]):
        if edit != last:
            if last and edit.start <= last.end:
                return None
            merged += [*old[last.end if last else 0 : edit.start], *edit.lines]
            last = edit
    return b"".join([*merged, *old[last.end if last else 0 :]])


def count(old: bytes, new: bytes) -> tuple[int, int]:
    """The lines added, and those removed."""
    found = edits(lines_of(old), lines_of(new))
    return sum(len(edit.lines) for edit in found), sum(edit.end - edit.start for edit in found)


def _hunks(old: list[bytes], found: list[Edit]) -> Iterator[bytes]:
    groups: list[list[Edit]] = []
    for edit in found:
        if not groups or edit.start - groups[-1][-1].end > 2 * CONTEXT_LINES:
            groups.append([])
        groups[-1].append(edit)
    shift = 0
    for group in groups:
        at = first = max(group[0].start - CONTEXT_LINES, 0)
        last, body = min(group[-1].end + CONTEXT_LINES, len(old)), []
        for start, end, lines in (*group, Edit(last, last, [])):
            signed = (b" ", old[at:start]), (b"-", old[start:end]), (b"+", lines)
            body += [sign + line for sign, some in signed for line in some]
            at = end
        was = last - first
        now = was + sum(len(edit.lines) - (edit.end - edit.start) for edit in group)
        yield b"@@ -%d,%d +%d,%d @@\n" % (first + bool(was), was, first + shift + bool(now), now)
        shift += now - was
        for line in body:
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _literal(content: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(content)
    packed = zlib.compress(content, 1)
    for at in range(0, len(packed), _BINARY_LINE_BYTES):
        part = packed[at : at + _BINARY_LINE_BYTES]
        yield b"%c%b\n" % (_LENGTHS[len(part)], base64.b85encode(part, pad=True))
    yield b"\n"


def _quoted(name: str) -> bytes:
    if name.isprintable() and not {'"', "\\"} & set(name):
        return name.encode()
    plain = set(range(32, 127)) - set(b'"\\')
    return b'"%b"' % b"".join(b"%c" % b if b in plain else b"\\%03o" % b for b in os.fsencode(name))


def blob_name(content: bytes, algorithm: str = "sha1") -> str:
    blob = b"blob %d\0%b" % (len(content), content)
    return hashlib.new(algorithm, blob, usedforsecurity=False).hexdigest()


def _object_name(side: Side | None) -> bytes:
    return blob_name(side.content).encode() if side else b"0" * 40


def patch(name: str, old: Side | None, new: Side | None) -> Iterator[bytes]:
    if old == new:
        return
    if old and new and (old.mode ^ new.mode) > 0o777:  # To git, a link is never a changed file.
        yield from (*patch(name, old, None), *patch(name, None, new))
        return
    a, b = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    yield b"diff --git %b %b\n" % (a, b)
    if old and new and old.mode != new.mode:
        yield b"old mode %o\nnew mode %o\n" % (old.mode, new.mode)
    elif old and not new:
        yield b"deleted file mode %o\n" % old.mode
    elif new and not old:
        yield b"new file mode %o\n" % new.mode
    before, after = (side.content if side else b"" for side in (old, new))
    is_link = old and new and new.mode == 0o120000
    if before != after and (is_link or is_binary(before, after)):
        mode = b" %o" % new.mode if old and new and old.mode == new.mode else b""
        yield b"index %b..%b%b\n" % (_object_name(old), _object_name(new), mode)
    if before != after and is_binary(before, after):
        yield from (b"GIT binary patch\n", *_literal(after), *_literal(before))
    elif before != after:
        for mark, side, shown in ((b"---", old, a), (b"+++", new, b)):
            yield b"%b %b\n" % (mark, shown + b"\t" * (" " in name) if side else b"/dev/null")
        yield from _hunks(lines := lines_of(before), edits(lines, lines_of(after)))
