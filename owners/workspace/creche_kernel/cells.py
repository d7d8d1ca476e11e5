"""The host's side of the interpreter: starting, feeding and interrupting it for the python tool,
and having it pack or unpack its namespace for an upgrade.
"""

from __future__ import annotations

import os
import queue
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from .calls import Call, Message, Refusal, Result, Wire, Workspace, in_thread, with_note
from .loader import Loader, command
from .output import Capture, Child, OutputFolder
from .processes import describe_exit, end_trees, signal_group

INTERRUPTS_MAX = 3
INTERRUPT_SECONDS = 0.4
COMPLAINT_CHARS_MAX = 500


def program() -> Loader:
    """What this process was imported from."""
    return cast(Loader, __spec__.loader)


class Interpreter:
    """The host's handle on the process that runs cells."""

    def __init__(
        self, python: list[str], workspace: Workspace, outputs: OutputFolder, daemon: Wire
    ) -> None:
        self.on_venv = python == [workspace.venv_python]
        self.settled = threading.Event()  # It has started, finished a cell, or exited.
        self.succeeded = False
        self.on_carried: Callable[[Message], None] = lambda message: None
        self._outputs = outputs
        self._daemon = daemon
        # Holds one cell and the answers to its open requests, which the daemon bounds.
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        their_read, our_write = os.pipe()
        our_read, their_write = os.pipe()
        try:
            self.child = Child(
                [*command(python, "interpreter", their_read), str(their_write)],
                workspace.path,
                workspace.environment(activate=self.on_venv),
                Capture(outputs),
                (their_read, their_write),
            )
        except BaseException:
            os.close(our_read)
            os.close(our_write)
            raise
        finally:
            os.close(their_read)
            os.close(their_write)
        self._wire = Wire(our_read, our_write)
        in_thread(self._listen)
        in_thread(self._speak, our_write)
        in_thread(self._notice_exit)

    def send(self, message: Message) -> None:
        """Never blocks, even when a cell keeps the interpreter from reading."""
        self._outbox.put(message)

    def begin(self, cell: Message) -> None:
        self.settled.clear()
        self.child.pump.attended = True
        self.send(cell)
        if self.child.exited.is_set():
            self.settled.set()

    def interrupt(self) -> bool:
        """Press Ctrl-C a few times, for the cell's subprocesses too. Says whether that worked."""
        for _ in range(INTERRUPTS_MAX):
            signal_group(self.child.pid, signal.SIGINT)
            if self.settled.wait(INTERRUPT_SECONDS):
                return True
        return False

    def take_output(self) -> str:
        """What was written since the last time. What comes between cells goes to the next."""
        self.child.pump.attended = False
        return self.child.pump.switch(Capture(self._outputs)).finish()

    def _listen(self) -> None:
        for message in self._wire:
            if message["type"] == "settled":
                self.succeeded = message["ok"]
                self.settled.set()
            elif message["type"] == "carried":
                self.on_carried(message)
            else:
                self._daemon.send(message)

    def _speak(self, fd: int) -> None:
        self._wire.send_bytes(program().dumps())  # Nothing follows until it has settled.
        while message := self._outbox.get():
            self._wire.send(message)
        os.close(fd)

    def _notice_exit(self) -> None:
        self.child.wait()
        self._outbox.put(None)
        self.settled.set()


class Cells:
    def __init__(
        self, workspace: Workspace, outputs: OutputFolder, daemon: Wire, plain_python: list[str]
    ) -> None:
        self._workspace, self._outputs, self._daemon = workspace, outputs, daemon
        self._plain_python = plain_python
        self._interpreter: Interpreter | None = None
        self._turn = threading.Lock()
        self._death_reported = False
        self._venv_seen: float | None = None
        self._notes: list[str] = []
        self._packed_path: str | None = None

    def pass_on(self, answer: Message) -> None:
        if self._interpreter:
            self._interpreter.send(answer)

    def run(self, call: Call, code: str, tools: Message) -> Result:
        if not call.wait(lambda seconds: self._turn.acquire(timeout=seconds)):
            return call.cut_short()
        try:
            interpreter = self._interpreter or self._start(call)
            if interpreter is None or call.stopped:
                return call.cut_short()
            self._check_venv()
            interpreter.begin({"type": "cell", "call": call.id, "code": code, "tools": tools})
            result = self._attend(call, interpreter)
            while self._notes:
                result = result._replace(output=with_note(result.output, self._notes.pop(0)))
            return result
        finally:
            self._turn.release()

    def pack(self, call: Call, order: Message) -> Message:
        self._packed_path = order["path"]
        if (interpreter := self._interpreter) is None:
            return {"python": "none"}
        reply = _ask(interpreter, call, order)
        return {**reply, "python": "venv" if interpreter.on_venv else "plain"}

    def unpack(self, call: Call, order: Message) -> Message:
        if order["python"] == "none":
            return {}
        # Without the .venv's packages, most of what the old kernel has would be lost.
        interpreter = self._start(call, may_fall_back=order["python"] != "venv")
        if interpreter is None:
            raise Refusal("it was called off")
        reply = _ask(interpreter, call, order)
        interpreter.take_output()  # What imports print, the model has seen before.
        return reply

    def close(self) -> None:
        """The daemon removes the file, unless it dies first."""
        if self._packed_path:
            with suppress(OSError):
                os.unlink(self._packed_path)

    def _attend(self, call: Call, interpreter: Interpreter) -> Result:
        finished = call.wait(interpreter.settled.wait)
        if not finished and not interpreter.interrupt():
            fatal = "the cell could not be interrupted, so the kernel was killed"
        elif interpreter.child.exited.is_set():
            fatal = _describe_death(interpreter)
        else:
            fatal = None
        output = interpreter.take_output()
        # A stop also ends the tools that the cell awaits, which may fail it before we notice.
        if finished and (interpreter.succeeded or not call.stopped):
            result = Result("ok" if interpreter.succeeded and not fatal else "error", output)
        else:
            result = call.cut_short(output)
        if fatal is None:
            return result._replace(left_state=True)
        self._death_reported = True
        note = f"{fatal}; its variables and background jobs are gone"
        return result._replace(output=with_note(result.output, note), fatal=fatal)

    def _start(self, call: Call, may_fall_back: bool = True) -> Interpreter | None:
        self._venv_seen = self._venv_made_at()
        interpreter = None
        try:
            if os.path.lexists(self._workspace.venv_python):
                interpreter = self._boot([self._workspace.venv_python], call)
        except (Refusal, OSError) as error:
            if not may_fall_back:
                raise Refusal(f".venv is broken. {error}") from None
            self._notes.append(f".venv is broken, so cells run on {self._plain_python[0]}. {error}")
        if interpreter is None and not call.over:
            if not os.path.exists(python := self._plain_python[0]):
                raise Refusal(f"{python} has been removed. Ask the user to run `creche stop`.")
            interpreter = self._boot(self._plain_python, call)
        if interpreter:
            self._interpreter = interpreter
            in_thread(self._report_death, interpreter)
        return interpreter

    def _boot(self, python: list[str], call: Call) -> Interpreter | None:
        interpreter = Interpreter(python, self._workspace, self._outputs, self._daemon)
        settled = call.wait(interpreter.settled.wait)
        if interpreter.succeeded:
            return interpreter
        end_trees([interpreter.child.pid])
        complaint = interpreter.take_output().strip()[-COMPLAINT_CHARS_MAX:]
        if settled:
            ending = describe_exit(interpreter.child.wait())
            raise Refusal(f"{python[0]} did not start ({ending}): {complaint}")
        return None

    def _report_death(self, interpreter: Interpreter) -> None:
        """A kernel's ID stands for its namespace, so the kernel ends with its interpreter."""
        interpreter.child.wait()
        with self._turn:
            if not self._death_reported:
                self._daemon.send({"type": "fatal", "reason": _describe_death(interpreter)})

    def _check_venv(self) -> None:
        made_at = self._venv_made_at()
        if made_at is not None and made_at != self._venv_seen:
            self._daemon.send({"type": "venv_changed"})
            self._notes.append(
                ".venv was made after this Python started. To switch to it, run "
                "`import os; os._exit(0)`, which ends all variables and background jobs"
            )
        self._venv_seen = made_at

    def _venv_made_at(self) -> float | None:
        try:
            return os.stat(os.path.join(self._workspace.venv, "pyvenv.cfg")).st_mtime
        except OSError:
            return None


def _describe_death(interpreter: Interpreter) -> str:
    return f"the kernel died ({describe_exit(interpreter.child.wait())})"


def _ask(interpreter: Interpreter, call: Call, order: Message) -> Message:
    """With no Ctrl-C to give up by: that would reach what earlier cells have started."""
    reply: Message = {}
    answered = threading.Event()

    def hear(message: Message) -> None:
        if message["call"] == call.id:
            reply.update(message)
            answered.set()

    interpreter.on_carried = hear
    interpreter.send(order)
    call.wait(lambda seconds: answered.wait(seconds) or interpreter.child.exited.is_set())
    if answered.is_set():
        return reply
    if interpreter.child.exited.is_set():
        raise Refusal(f"its Python died ({describe_exit(interpreter.child.wait())})")
    interpreter.send({"type": "abandon"})
    raise Refusal("it was called off")
