"""A namespace on its way from one interpreter to the next.

The file holds a pickle for each value, then a manifest in JSON, then the manifest's offset.
"""

from __future__ import annotations

import importlib
import json
import os
import pickle
import selectors
import signal
import struct
import sys
import time
import types
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple, NoReturn, TypeVar

from .bridge import TOOL_FILE
from .calls import STOP_POLL_SECONDS, Call, Message, Refusal, encode
from .output import CHUNK_BYTES_MAX
from .processes import signal_group

T = TypeVar("T")

LOST_NAMES_MAX = 500
REASON_CHARS_MAX = 600
PROTOCOL = 5  # The newest that Python 3.9 reads.

_TRAILER = struct.Struct("!Q")
_MADE_IN_A_CELL = "{} was defined in a cell"


class Limits(NamedTuple):
    value_seconds_max: float
    value_bytes_max: int
    total_bytes_max: int


class Outcome(NamedTuple):
    value: Any = None  # Anything that JSON can hold.
    failure: str | None = None


def pack(
    path: str, variables: Mapping[str, object], first_path: list[str], limits: Limits, call: Call
) -> None:
    """Only forks touch the values, so nothing that pickling does can harm this process."""
    by_identity: dict[int, list[str]] = {}
    for name, value in variables.items():
        by_identity.setdefault(id(value), []).append(name)
    groups = list(by_identity.values())
    # Never created here: once the daemon has given up and removed it, it stays gone.
    with open(path, "r+b", buffering=0) as file:

        def dump(names: list[str]) -> int:
            offset = file.seek(0, os.SEEK_END)
            try:
                _Pickler(_Meter(file, limits), PROTOCOL).dump(variables[names[0]])
            except BaseException:
                file.truncate(offset)
                raise
            return offset

        manifest: Message = {"values": [], "lost": {}, **_places(first_path)}
        for names, outcome in zip(groups, try_each(dump, groups, limits.value_seconds_max, call)):
            if outcome.failure is None:
                manifest["values"].append([names, outcome.value])
            else:
                manifest["lost"].update(dict.fromkeys(names, f"not saved: {outcome.failure}"))
        _write_all(file, encode(manifest) + _TRAILER.pack(file.seek(0, os.SEEK_END)))


def unpack(path: str, limits: Limits, call: Call) -> tuple[dict[str, object], dict[str, str]]:
    """The variables, and why the others were lost. A fork tries each value before we do."""
    with open(path, "rb") as file:
        file.seek(-_TRAILER.size, os.SEEK_END)
        file.seek(*_TRAILER.unpack(file.read()))
        manifest = json.loads(file.readline())
    _move_into(manifest)

    def load(offset: int) -> object:
        with open(path, "rb") as file:
            file.seek(offset)
            return _Unpickler(file).load()

    rehearsed: list[object] = []  # Held, because a `__del__` may remove what the value needs.

    def rehearse(offset: int) -> None:
        rehearsed.append(load(offset))

    offsets = [offset for _, offset in manifest["values"]]
    outcomes = try_each(rehearse, offsets, limits.value_seconds_max, call)
    variables: dict[str, object] = {}
    lost: dict[str, str] = manifest["lost"]
    for (names, offset), (_, failure) in zip(manifest["values"], outcomes):
        if failure is None:
            try:
                variables.update(dict.fromkeys(names, load(offset)))
            except BaseException as error:
                failure = explain(error)
        if failure is not None:
            lost.update(dict.fromkeys(names, f"not restored: {failure}"))
    return variables, _fit(lost)


def _fit(lost: dict[str, str]) -> dict[str, str]:
    names = sorted(lost)
    fitted = {name[:REASON_CHARS_MAX]: lost[name] for name in names[:LOST_NAMES_MAX]}
    if len(names) > LOST_NAMES_MAX:
        fitted["..."] = f"and {len(names) - LOST_NAMES_MAX} more"
    return fitted


def _places(first_path: list[str]) -> Message:
    """What cells have added at either end of `sys.path`, and where they have gone."""
    entries = [entry for entry in sys.path if isinstance(entry, str)]
    split = next((i for i, entry in enumerate(entries) if entry in first_path), 0)
    return {
        "folder": os.getcwd(),
        "path_before": entries[:split],
        "path_after": [entry for entry in entries[split:] if entry not in first_path],
    }


def _move_into(places: Message) -> None:
    sys.path[:] = [*places["path_before"], *sys.path, *places["path_after"]]
    with suppress(OSError):
        os.chdir(places["folder"])


def _write_all(file: IO[bytes], data: bytes | memoryview) -> None:
    unwritten = memoryview(data)
    while unwritten:
        unwritten = unwritten[file.write(unwritten) :]


class _Meter:
    """Writes one value, and stops at a limit."""

    def __init__(self, file: IO[bytes], limits: Limits) -> None:
        self._file = file
        self._limits = limits
        self._start = file.tell()

    def write(self, data: Any) -> None:
        raw = pickle.PickleBuffer(data).raw()
        end = self._file.tell() + len(raw)
        if end - self._start > self._limits.value_bytes_max:
            raise Refusal(f"it is over {self._limits.value_bytes_max} bytes")
        if end > self._limits.total_bytes_max:
            raise Refusal(f"all values together may take {self._limits.total_bytes_max} bytes")
        _write_all(self._file, raw)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType) and sys.modules.get(value.__name__) is value:
            prefix = f"{value.__name__}."
            parts = [name for name in list(sys.modules) if name.startswith(prefix)]
            return import_again, (value.__name__, parts)
        if isinstance(value, types.FunctionType) and value.__code__.co_filename == TOOL_FILE:
            raise Refusal(f"{value.__name__} is a tool")
        if isinstance(value, (type, types.FunctionType)) and value.__module__ == "__main__":
            raise Refusal(_MADE_IN_A_CELL.format(value.__qualname__))
        if type(value).__module__ == "multiprocessing.connection" and hasattr(value, "fileno"):
            raise Refusal("it is an open connection")  # It would pickle, as a descriptor's number.
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "__main__":  # Whatever has that name here is something else.
            raise Refusal(_MADE_IN_A_CELL.format(name))
        return super().find_class(module, name)


def import_again(name: str, parts: list[str]) -> types.ModuleType:
    """With its parts, since `import a.b` binds only `a`."""
    module = importlib.import_module(name)
    for part in parts:
        with suppress(Exception):
            importlib.import_module(part)
    return module


def explain(error: BaseException) -> str:
    text = str(error) if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
    return text[:REASON_CHARS_MAX]


def try_each(
    attempt: Callable[[T], object], items: Sequence[T], seconds_max: float, call: Call
) -> list[Outcome]:
    """For what may hang or crash, so that each costs only itself.

    One fork takes item after item. If it is lost on one, another goes on from the next.
    """
    outcomes: list[Outcome] = []
    while remaining := items[len(outcomes) :]:
        with _fork(attempt, remaining) as reports, selectors.DefaultSelector() as selector:
            selector.register(reports, selectors.EVENT_READ)
            outcomes += _collect(selector, len(remaining), seconds_max, call)
    return outcomes


@contextmanager
def _fork(attempt: Callable[[T], object], items: Sequence[T]) -> Iterator[int]:
    read_fd, write_fd = os.pipe()
    with open(read_fd, "rb"):
        with open(write_fd, "wb"), warnings.catch_warnings():
            # Python warns that other threads may hold locks. That is one more way to hang.
            warnings.simplefilter("ignore")
            if (pid := os.fork()) == 0:
                _work(attempt, items, write_fd)
        try:
            yield read_fd
        finally:
            # A cell may have arranged for children to be reaped as they end.
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                signal_group(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _work(attempt: Callable[[T], object], items: Sequence[T], write_fd: int) -> NoReturn:
    try:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for fd in (1, 2):
            os.dup2(nowhere, fd)
        with open(write_fd, "wb") as reports:
            for item in items:
                try:
                    outcome = Outcome(attempt(item))
                except BaseException as error:
                    outcome = Outcome(failure=explain(error))
                reports.write(encode(outcome._asdict()))
                reports.flush()
    finally:
        os._exit(0)


def _collect(
    reports: selectors.BaseSelector, count: int, seconds_max: float, call: Call
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    partial_line = b""
    heard_at = time.monotonic()
    while len(outcomes) < count:
        if call.over:
            raise Refusal("it was called off")
        if ready := reports.select(STOP_POLL_SECONDS):
            if not (chunk := os.read(ready[0][0].fd, CHUNK_BYTES_MAX)):
                return [*outcomes, Outcome(failure="it ended the process")]
            *lines, partial_line = (partial_line + chunk).split(b"\n")
            outcomes += [Outcome(**json.loads(line)) for line in lines]
            heard_at = time.monotonic()
        elif time.monotonic() - heard_at > seconds_max:
            return [*outcomes, Outcome(failure=f"it took more than {seconds_max:g} s")]
    return outcomes
