"""The process that runs cells, in its main thread, where signals can interrupt them."""

from __future__ import annotations

import ast
import importlib
import itertools
import linecache
import os
import queue
import signal
import sys
import traceback
import types
import warnings
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from . import FOLDER
from .bridge import Bridge, ToolError, ToolOutput
from .calls import Call, Message, Wire, in_thread
from .variables import Limits, explain, pack, unpack

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

CELL_PREFIX = "<cell "
CO_COROUTINE = 0x80  # As in `inspect`, which is slow to import.
# What Python itself keeps in a module.
_NOT_VARIABLES = {
    *vars(types.ModuleType("__main__")),
    *("__builtins__", "__warningregistry__", "__annotations__", "__conditional_annotations__"),
}


class EventLoop:
    """The loop on which cells await.

    asyncio is a third of an interpreter's memory and start, and most cells never need it. So each
    method imports it, and the interpreter makes its loop only when a cell might use one.
    """

    def __init__(self, first_path: list[str]) -> None:
        # What a cell has put at the front of the path must not shadow asyncio's own imports.
        cells_path, sys.path = sys.path, [*first_path, *sys.path]
        try:
            import asyncio
            from concurrent.futures import ThreadPoolExecutor
        finally:
            sys.path = cells_path
        self._waiter = ThreadPoolExecutor(1)
        self._cell: asyncio.Task[Any] | None = None
        try:  # A library that a cell used may have made one, and be bound to it.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._loop = asyncio.get_event_loop()
        except RuntimeError:
            self._loop = asyncio.new_event_loop()
        self.restore()

    def restore(self) -> None:
        """A cell may have closed the loop, or set another."""
        import asyncio

        if self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)

    def is_in_a_task(self) -> bool:
        import asyncio

        return asyncio.current_task(self._loop) is not None

    def run_cell(self, cell: Coroutine[Any, Any, T]) -> T:
        task: asyncio.Task[T] = self._loop.create_task(cell)
        self._cell = task
        try:
            return self._run_until(task)
        finally:
            self._cell = None

    def cancel_cell(self) -> None:
        if self._cell:
            self._loop.call_soon_threadsafe(self._cell.cancel)

    def run_during(self, wait: Callable[[], T]) -> T:
        """Let the tasks that cells have started go on while `wait` blocks."""
        return self._run_until(self._loop.run_in_executor(self._waiter, wait))

    def _run_until(self, future: asyncio.Future[T]) -> T:
        future.add_done_callback(lambda _: future.get_loop().stop())
        while not future.done():
            with suppress(KeyboardInterrupt, SystemExit):  # They end one task, not the loop.
                self._loop.run_forever()
        return future.result()


class Interpreter:
    def __init__(self, host: Wire) -> None:
        self._host = host
        self._pid = os.getpid()
        self._workspace = os.getcwd()
        self._bridge = Bridge(host)
        self._orders: queue.SimpleQueue[Message] = queue.SimpleQueue()  # The host waits for each.
        self._carrying = Call(0, 0)  # The latest order to pack or unpack.
        self._first_path = list(sys.path)
        self._numbers = itertools.count(1)
        self._loop: EventLoop | None = None
        # As `__main__`, so that what cells define can be pickled.
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        self._namespace = vars(module)
        self._namespace["ToolError"] = ToolError

    def serve(self) -> None:
        in_thread(self._listen)
        ok = True
        while os.getpid() == self._pid:  # A cell that forks comes back here twice.
            self._restore()
            self._host.send({"type": "settled", "ok": ok})
            while (order := self._next_order())["type"] != "cell":
                self._host.send({"type": "carried", "call": order["call"], **self._carry(order)})
                self._restore()
            ok = self._run(order)
        os._exit(0)

    def _next_order(self) -> Message:
        return self._loop.run_during(self._orders.get) if self._loop else self._orders.get()

    def _listen(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for message in self._host:
                if message["type"] == "answer":
                    self._bridge.deliver(message)
                elif message["type"] == "abandon":
                    self._carrying.stopped = True
                elif message["type"] == "cell":
                    self._orders.put(message)
                else:
                    self._carrying = Call(message["call"], message["timeout_ms"])
                    self._orders.put(message)
        finally:
            os._exit(1)

    def _restore(self) -> None:
        """Undo what a cell may have done to the things that the next one needs."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        signal.signal(signal.SIGINT, self._interrupt)
        if self._loop:
            self._loop.restore()
        elif "asyncio" in sys.modules:  # A library may have left a task to run between cells.
            with suppress(Exception):  # If a cell broke asyncio, the next that awaits will say so.
                self._loop = EventLoop(self._first_path)

    def _interrupt(self, number: int, frame: types.FrameType | None) -> None:
        """Raise in a cell's code, never in ours. A cell that is only waiting is cancelled."""
        names = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
        in_a_cell = any(name.startswith(CELL_PREFIX) for name in names)
        if in_a_cell or (self._loop and self._loop.is_in_a_task()):
            raise KeyboardInterrupt
        if self._loop:
            self._loop.cancel_cell()

    def _carry(self, order: Message) -> Message:
        call = self._carrying
        if call.id != order["call"] or call.over:
            return {"failure": "it was called off"}
        try:
            limits = Limits(*order["limits"])
            self._leave_deleted_folder()
            if order["type"] == "pack":
                pack(order["path"], self._variables(), self._first_path, limits, call)
                return {}
            variables, lost = unpack(order["path"], limits, call)
        except BaseException as error:
            return {"failure": explain(error)}
        self._namespace.update(variables)
        return {"lost": lost}

    def _variables(self) -> dict[str, object]:
        return {
            name: value
            for name, value in self._namespace.copy().items()
            if isinstance(name, str)
            and name not in _NOT_VARIABLES
            and not self._bridge.owns(name, value)
            and not (name == "ToolError" and value is ToolError)
        }

    def _run(self, cell: Message) -> bool:
        self._bridge.call_id = cell["call"]
        self._bridge.offer(cell["tools"], self._namespace)
        try:
            self._leave_deleted_folder()
            importlib.invalidate_caches()  # The model imports what it has just written.
            parts = _compile(cell["code"], f"{CELL_PREFIX}{next(self._numbers)}>")
            awaits = any(map(_awaits, parts))
            if awaits or "asyncio" in cell["code"]:
                self._loop = self._loop or EventLoop(self._first_path)
                if awaits:
                    return self._loop.run_cell(self._run_async(parts))
            for part in parts:  # Outside the loop, so that `asyncio.run` works.
                exec(part, self._namespace)
        except BaseException as error:
            return _report(error)
        return True

    def _leave_deleted_folder(self) -> None:
        try:
            os.getcwd()
        except FileNotFoundError:
            os.chdir(self._workspace)

    async def _run_async(self, parts: list[types.CodeType]) -> bool:
        try:
            for part in parts:
                outcome = eval(part, self._namespace)
                if _awaits(part):
                    await outcome
        except BaseException as error:
            return _report(error)
        return True


def _compile(source: str, name: str) -> list[types.CodeType]:
    """A cell's statements and, apart, a last expression, which shows its value as at a prompt."""
    linecache.cache[name] = (len(source), None, [f"{line}\n" for line in source.split("\n")], name)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    tree = compile(source, name, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
    last = [tree.body.pop()] if tree.body and isinstance(tree.body[-1], ast.Expr) else []
    return [
        compile(tree, name, "exec", flags, dont_inherit=True),
        compile(ast.Interactive(last), name, "single", flags, dont_inherit=True),
    ]


def _awaits(code: types.CodeType) -> bool:
    return bool(code.co_flags & CO_COROUTINE)


def _display(value: object) -> None:
    if isinstance(value, ToolOutput):
        print(value, end="")
    else:
        sys.__displayhook__(value)


def _report(error: BaseException) -> bool:
    """Print a traceback without our own frames. Returns whether the cell counts as a success."""
    if isinstance(error, SystemExit) and not error.code:
        return True
    summary = traceback.TracebackException.from_exception(error)
    pending = [summary]
    while pending:
        link = pending.pop()
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(FOLDER)]
        pending += filter(None, [link.__cause__, link.__context__])
        pending += getattr(link, "exceptions", None) or []
    # Straight to the descriptor: the cell may have replaced or closed `sys.stderr`.
    with suppress(OSError), open(2, "wb", closefd=False) as stderr:
        stderr.write("".join(summary.format()).encode(errors="backslashreplace"))
    return False


def _add_workspace_to_path() -> None:
    """Before installed packages, but after the standard library, which imports itself lazily."""
    installed = (i for i, entry in enumerate(sys.path) if entry.endswith("-packages"))
    sys.path.insert(next(installed, len(sys.path)), os.getcwd())


def main(read_fd: int) -> None:
    write_fd = int(sys.argv.pop())
    for fd in (read_fd, write_fd):
        os.set_inheritable(fd, False)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    sys.displayhook = _display
    _add_workspace_to_path()
    Interpreter(Wire(read_fd, write_fd)).serve()
