"""`creche logs`"""

import os
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import click

from daemon.cli.commands import Command
from daemon.cli.options import count_option, flag
from daemon.cli.render.screen import Screen, inert
from daemon.home import Home

LOG_LINES_BY_DEFAULT = 50
LOG_LINES_MAX = 1_000_000
POLL_SECONDS = 0.2
OLD_LOGS_MAX = 9

_HEAD = re.compile(r"(?P<time>\d{4}-\d\d-\d\d [\d:,]+) (?P<level>[A-Z]+) (?P<source>\S+): ")


@click.command(cls=Command)
@flag("-f --follow", "Go on printing, until Ctrl-C.")
@count_option("Begin with this many records.", LOG_LINES_BY_DEFAULT, 0, LOG_LINES_MAX)
@flag("--json as_json", "Print a JSON line for each record.")
def logs(home: Home, screen: Screen, follow: bool, count: int) -> None:
    """Print the end of the daemon's log.

    \b
      creche logs -n 200
      creche logs --follow | grep ERROR
    """

    def print_all(records: Iterable[str]) -> None:
        for record in records:
            screen.json(_fields(record))
            screen.result(inert(record))

    if not home.log.exists():
        screen.note(f"There is no log yet. The daemon will write {home.log}.")
    with ExitStack() as files:
        print_all(_latest(home, tail := _Tail(home.log, files), count))
        while follow and not screen.is_unread:
            time.sleep(POLL_SECONDS)
            print_all(_records(tail.new_lines()))


def _records(lines: Iterable[bytes]) -> Iterator[str]:
    """A traceback stays with the line that it follows."""
    record: list[str] = []
    for line in (raw.decode(errors="replace").removesuffix("\n") for raw in lines):
        if record and _HEAD.match(line):
            yield "\n".join(record)
            record = []
        record.append(line)
    if record:
        yield "\n".join(record)


def _fields(record: str) -> dict[str, str | None]:
    if head := _HEAD.match(record):
        return head.groupdict() | {"message": record[head.end() :]}
    return dict.fromkeys(_HEAD.groupindex) | {"message": record}


class _Tail:
    """Reads a file by its name, through its rotations."""

    def __init__(self, path: Path, files: ExitStack) -> None:
        self._path, self._files = path, files
        self._file: BinaryIO | None = None

    def new_lines(self) -> Iterator[bytes]:
        try:
            current = self._path.stat()
        except FileNotFoundError:
            current = None
        if self._file:
            is_same = current and os.path.samestat(current, os.fstat(self._file.fileno()))
            if is_same and current and current.st_size < self._file.tell():  # it was emptied
                self._file.seek(0)
            yield from _whole_lines(self._file)
            if is_same or current is None:
                return
            self._files.close()
        self._file = None
        with suppress(FileNotFoundError):
            self._file = self._files.enter_context(self._path.open("rb"))
            yield from _whole_lines(self._file)


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    while (line := file.readline()).endswith(b"\n"):
        yield line
    file.seek(-len(line), os.SEEK_CUR)


def _latest(home: Home, tail: _Tail, count: int) -> list[str]:
    found = list(deque(_records(tail.new_lines()), count))
    for age in range(1, OLD_LOGS_MAX + 1):
        if len(found) < count:
            with suppress(FileNotFoundError), open(f"{home.log}.{age}", "rb") as old:
                found[:0] = deque(_records(old), count - len(found))
    return found
