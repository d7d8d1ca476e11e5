"""What comes from stdin: prompts, and the answers and secrets that do not belong in arguments."""

import os
import re
import select
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import click

from daemon.cli.render.screen import Screen, mend
from daemon.client.errors import ClientError

PROMPT_CHARS_MAX = 2**20
PIPED_BYTES_MAX = 4 * PROMPT_CHARS_MAX
READ_BYTES = 64 * 1024
UNEXPLAINED_WAIT_SECONDS_MAX = 1.0
LINE_BYTES_MAX = 16 * 1024
STDIN = 0
_LOCAL_MODES = 3

_TOO_LARGE = (
    f"The prompt is over {PROMPT_CHARS_MAX:,} characters. "
    "Save the text as a file, and ask the agent to read that."
)


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def is_in_foreground() -> bool:
    """Whether stdin is a terminal that can be read: a background job would be stopped for it."""
    try:
        return is_interactive() and os.tcgetpgrp(STDIN) == os.getpgrp()
    except OSError:  # it is not our controlling terminal, and so knows no jobs
        return True


def discard_typed_ahead() -> None:
    """What was typed before a question was asked is no answer to it."""
    with suppress(termios.error):  # the terminal has hung up
        termios.tcflush(STDIN, termios.TCIFLUSH)


def has_input_within(seconds: float) -> bool:
    return sys.stdin is None or bool(select.select([STDIN], [], [], seconds)[0])


def read_line() -> str | None:
    """None at the end. Read a byte at a time, so that `has_input_within` sees all that is left."""
    line = bytearray()
    while sys.stdin and not line.endswith(b"\n") and (byte := os.read(STDIN, 1)):
        line += byte
        if len(line) > LINE_BYTES_MAX:
            raise ClientError(f"A line of input is over {LINE_BYTES_MAX:,} bytes.")
    return line.decode("utf-8-sig", "replace").strip() if line else None


@contextmanager
def _no_echo() -> Iterator[None]:
    """Unlike `getpass`, this leaves the prompt to the screen, and reads stdin whatever it is."""
    before, hidden = termios.tcgetattr(STDIN), termios.tcgetattr(STDIN)
    hidden[_LOCAL_MODES] &= ~termios.ECHO
    try:
        termios.tcsetattr(STDIN, termios.TCSADRAIN, hidden)
        yield
    finally:
        termios.tcsetattr(STDIN, termios.TCSADRAIN, before)


def ask(screen: Screen, question: str, *, is_secret: bool = False) -> str:
    """The next line of stdin, which may be empty. Only a terminal is shown the question."""
    if not is_interactive():
        return read_line() or ""
    with _no_echo() if is_secret else nullcontext():
        screen.end_line()
        screen.write(f"{question} (hidden): " if is_secret else f"{question}: ")
        answer = read_line()
    if answer is not None and not is_secret:
        screen.after_enter()
    screen.end_line()
    return answer or ""


def ask_secret(screen: Screen, what: str) -> str:
    if not (secret := ask(screen, what, is_secret=True)):
        raise ClientError(f"{what}: nothing was given. Type it at the prompt, or pipe it in.")
    return secret


def from_variable(name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    if re.fullmatch("[A-Z_][A-Z0-9_]*", name):
        raise ClientError(f"The variable {name} is not set, or is not exported.")
    # Not quoted, since it may be the secret itself.
    raise ClientError("No such variable is set. Give the variable's name, and not its value.")


def given_secret(screen: Screen, what: str, variable: str | None, is_on_stdin: bool) -> str | None:
    """For a pair of options, such as --key-env and --key-stdin. None if neither is given."""
    if variable is not None:
        return from_variable(variable)
    return ask_secret(screen, what) if is_on_stdin else None


def read_prompt(argument: str | None, screen: Screen) -> str:
    piped = _read_piped(screen).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    prompt = "\n\n".join(part for part in (mend(argument or ""), piped) if part.strip())
    if not prompt:
        raise click.UsageError("The prompt is empty. Give it as an argument, or pipe it in.")
    if len(prompt) > PROMPT_CHARS_MAX:
        raise ClientError(_TOO_LARGE)
    return prompt


def _read_piped(screen: Screen) -> bytes:
    """Waits as `cat` would: a slow command's output is not to be dropped. But it says so."""
    if sys.stdin is None or sys.stdin.isatty():
        return b""
    descriptor, data = sys.stdin.fileno(), bytearray()
    explain_at: float | None = time.monotonic() + UNEXPLAINED_WAIT_SECONDS_MAX
    while len(data) <= PIPED_BYTES_MAX:
        wait = None if explain_at is None else explain_at - time.monotonic()
        if wait is not None and wait <= 0:
            screen.note("Waiting for piped input to end. If there is none, run with < /dev/null.")
            explain_at = None
        elif select.select([descriptor], [], [], wait)[0]:
            if not (chunk := os.read(descriptor, READ_BYTES)):
                return bytes(data)
            data += chunk
    raise ClientError(_TOO_LARGE)
