"""The tools as a cell sees them: async functions whose calls go back to the daemon."""

from __future__ import annotations

import itertools
import keyword
import math
import os
import queue
import re
import types
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .calls import MESSAGE_BYTES_MAX, Message, Wire, encode

if TYPE_CHECKING:
    from concurrent.futures import Executor

CONCURRENT_REQUESTS_MAX = 32
ARGUMENT_DEPTH_MAX = 100
TOOL_FILE = __file__

Function = Callable[..., Awaitable[str]]


class ToolError(Exception):
    """A tool failed. The message is its output."""

    __module__ = "builtins"  # So that a traceback gives the name that a cell can catch.


class ToolOutput(str):
    """Text that is shown as it is, not as its repr, when a cell ends with it."""


class Bridge:
    def __init__(self, host: Wire) -> None:
        self.call_id = 0  # The running cell's.
        self._host = host
        self._offered: dict[str, Function] = {}
        self._request_ids = itertools.count(1)
        self._answers: dict[int, queue.SimpleQueue[Message]] = {}

    @cached_property
    def _askers(self) -> Executor:
        """Threads, so that the limit holds, and calls work, on any event loop that cells start."""
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(CONCURRENT_REQUESTS_MAX)

    def offer(self, tools: dict[str, list[str]], namespace: dict[str, Any]) -> None:
        """Have exactly these tools in `namespace`, but leave the names that a cell has taken."""
        for name in self._offered:
            if self.owns(name, namespace.get(name)):
                del namespace[name]
        functions = {name: self._function(name, parameters) for name, parameters in tools.items()}
        self._offered = {_identifier(name): each for name, each in functions.items()} | functions
        for name, function in self._offered.items():
            namespace.setdefault(name, function)

    def owns(self, name: str, value: object) -> bool:
        """Whether this is a tool under its own name, even one that a cell kept and put back."""
        return (
            type(value) is types.FunctionType  # `isinstance` would run a proxy's code.
            and value.__code__.co_filename == TOOL_FILE
            and name in (value.__name__, _identifier(value.__name__))
        )

    def _function(self, name: str, parameters: list[str]) -> Function:
        async def tool(*values: object, **named: object) -> str:
            positional = dict(zip(parameters, values))
            if len(values) > len(parameters) or positional.keys() & named.keys():
                raise TypeError(f"the arguments do not fit {name}({', '.join(parameters)})")
            arguments = {
                key: _as_json(value, f"argument {key!r} of {name}()")
                for key, value in {**positional, **named}.items()
            }
            return await self._call(name, arguments)

        tool.__name__ = tool.__qualname__ = name
        return tool

    def deliver(self, answer: Message) -> None:
        self._answers.pop(answer["request"]).put(answer)

    async def _call(self, tool: str, arguments: Message) -> str:
        import asyncio  # Only now: see `eventloop`.

        ids = {"call": self.call_id, "request": next(self._request_ids)}
        request = {"type": "request", **ids, "tool": tool, "arguments": arguments}
        if len(encode(request)) > MESSAGE_BYTES_MAX:
            raise ToolError(f"A call is at most {MESSAGE_BYTES_MAX} bytes: use open() instead.")
        try:
            answer = await asyncio.wrap_future(self._askers.submit(self._ask, request))
        except asyncio.CancelledError:
            self._host.send({"type": "withdrawal", **ids})
            raise
        if not answer["ok"]:
            raise ToolError(answer["output"])
        return ToolOutput(answer["output"])

    def _ask(self, request: Message) -> Message:
        answer = self._answers[request["request"]] = queue.SimpleQueue()
        self._host.send(request)
        return answer.get()


def _identifier(name: str) -> str:
    """A name that a cell can write, for a tool such as `get-sum`."""
    name = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{name}_" if keyword.iskeyword(name) else name


def _as_json(value: object, where: str, depth: int = 0) -> object:
    """A copy in JSON's own types. Paths count as strings, and tuples as lists."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if depth > ARGUMENT_DEPTH_MAX:
        problem = f"contains itself, or is over {ARGUMENT_DEPTH_MAX} levels deep"
    elif isinstance(value, float) and not math.isfinite(value):
        problem = f"holds {value}"
    elif value is None or isinstance(value, (str, int, float)):
        return value
    elif isinstance(value, (list, tuple)):
        return [_as_json(item, where, depth + 1) for item in value]
    elif not isinstance(value, dict):
        problem = f"holds a value of type {type(value).__name__}"
    elif all(isinstance(key, str) for key in value):
        return {key: _as_json(item, where, depth + 1) for key, item in value.items()}
    else:
        problem = "has a key that is not a str"
    raise TypeError(
        f"{where} is not JSON: it {problem}. Use str, int, float, bool, None, list and dict."
    )
