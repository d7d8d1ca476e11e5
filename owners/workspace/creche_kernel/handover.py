"""The host's part in an upgrade: having its interpreter pack or unpack the namespace."""

from __future__ import annotations

import os
import threading
from contextlib import suppress

from .calls import Call, Refusal
from .cells import Cells, Interpreter
from .processes import describe_exit
from .wire import Message


class Handover:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._path: str | None = None

    def pack(self, call: Call, order: Message) -> Message:
        self._path = order["path"]
        if (interpreter := self._cells.interpreter) is None:
            return {"python": "none"}
        reply = _ask(interpreter, call, order)
        return {**reply, "python": "venv" if interpreter.on_venv else "plain"}

    def unpack(self, call: Call, order: Message) -> Message:
        if order["python"] == "none":
            return {}
        # Without the .venv's packages, most of what the old kernel has would be lost.
        interpreter = self._cells.start(call, may_fall_back=order["python"] != "venv")
        if interpreter is None:
            raise Refusal("it was called off")
        reply = _ask(interpreter, call, order)
        interpreter.take_output()  # What imports print, the model has seen before.
        return reply

    def close(self) -> None:
        """The daemon removes the file, unless it dies first."""
        if self._path:
            with suppress(OSError):
                os.unlink(self._path)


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
