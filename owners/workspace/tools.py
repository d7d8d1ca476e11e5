"""The five core tools, as the model sees them. The kernel program does their work."""

from collections.abc import Awaitable, Callable
from typing import Any

import attrs
import trio
from attrs import frozen

from owners.common.secrets import REDACTED
from owners.tools.declaration import Effect, Intent, Tool, ToolResult, argument
from owners.workspace.kernel.launch import Launch, look
from owners.workspace.sandbox import Confinement

TIMEOUT_MS_DEFAULT = 120_000
TIMEOUT_MS_MAX = 3_600_000
READ_LINES_DEFAULT = 2000

_WOULD_LOSE_A_SECRET = (
    f"Nothing was changed. {REDACTED} stands for a secret that you are not shown, and is not "
    "what the file holds. Use edit on the text around it."
)
_CONFINED = (
    " All tools run in a sandbox: /tmp is private, and outside the workspace files are read-only."
)
_OFFLINE = " There is no network."


def timeout_argument() -> Any:
    return argument(
        f"Default {TIMEOUT_MS_DEFAULT}",
        default=TIMEOUT_MS_DEFAULT,
        minimum=1,
        maximum=TIMEOUT_MS_MAX,
    )


@frozen
class Python:
    code: str
    timeout_ms: int = timeout_argument()


@frozen
class Shell:
    command: str
    timeout_ms: int = timeout_argument()
    background: bool = argument(
        "For servers and long jobs: return at once with a pid and a log file; no timeout",
        default=False,
    )


@frozen
class Read:
    path: str
    offset: int = argument("First line, counted from 1", default=1, minimum=1)
    limit: int = argument(
        f"Number of lines, default {READ_LINES_DEFAULT}", default=READ_LINES_DEFAULT, minimum=1
    )


@frozen
class Write:
    path: str
    content: str


@frozen
class Edit:
    path: str
    old: str
    new: str


def core_tools(
    call: Callable[[str, dict[str, Any], trio.Event], Awaitable[ToolResult]],
    confined: bool = False,
    network: bool = True,
) -> list[Tool]:
    limits = _CONFINED + ("" if network else _OFFLINE) if confined else ""

    def tool(
        name: str, intent: Intent, arguments: type[Any], text: str, effect: Effect = "changes"
    ) -> Tool:
        async def handler(given: attrs.AttrsInstance, stop: trio.Event) -> ToolResult:
            if isinstance(given, Write | Edit) and REDACTED in repr(given):
                return ToolResult("error", _WOULD_LOSE_A_SECRET)
            return await call(name, attrs.asdict(given), stop)

        return Tool(name, text, intent, arguments, handler, effect)

    return [
        tool(
            "python",
            "run",
            Python,
            "Run a Python cell in the workspace, on its .venv if it has one. Variables persist "
            "between cells. Shows what is printed and the value of the last expression. "
            "Top-level await works, and the other tools are async functions: "
            '`await shell("ls")` returns the text you would see, or raises ToolError.',
        ),
        tool(
            "shell",
            "run",
            Shell,
            "Run a bash command and show its stdout and stderr. Each call starts afresh in the "
            "workspace, with no stdin or terminal. Long output is cut and saved to a file."
            + limits,
        ),
        tool(
            "read",
            "read",
            Read,
            "Read a text file, a page at a time, see an image (PNG, JPEG, GIF or WebP), "
            "or list a folder. Relative paths start at the workspace.",
            effect="harmless",
        ),
        tool(
            "write",
            "unknown",
            Write,
            "Create a file, with its folders, or replace all of its content.",
        ),
        tool(
            "edit",
            "unknown",
            Edit,
            "Replace `old` with `new` in a file. `old` must match exactly one place, "
            "whitespace included: add neighbouring lines to make it unique.",
        ),
    ]


# `shell_outside`: one approved command, in an unconfined kernel that ends with it.


_DESCRIPTION = (
    "Run one bash command outside the sandbox, once the user approves, which may take hours. "
    "Only for what the sandbox blocks. .venv is not on its PATH."
)


@frozen
class ShellOutside:
    command: str
    reason: str = argument("Shown to the user")
    timeout_ms: int = timeout_argument()


def outside_tool(handler: Callable[[ShellOutside, trio.Event], Awaitable[ToolResult]]) -> Tool:
    return Tool("shell_outside", _DESCRIPTION, "run", ShellOutside, handler, "unconfined")


async def throwaway(launch: Launch, confinement: Confinement | None) -> Launch:
    """The user approves a command's text, so `git` must not turn out to be the agent's own."""
    environment = launch.environment
    if confinement:
        environment = await look(confinement.out_of_reach, environment)
    greeting = launch.greeting | {"one_command": True}
    return attrs.evolve(launch, environment=environment, greeting=greeting)
