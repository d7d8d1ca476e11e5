"""An approval as a person must see it: whole, with nothing hidden and nothing obeyed."""

import json
import re

from daemon.cli.render import wording
from daemon.client.api import Approval

NOTE_CHARS_MAX = 4096
OUTSIDE = "!! OUTSIDE THE SANDBOX: it runs as you, and can read and change all that you can."
_NO_SANDBOX = "This machine has no sandbox. To stop being asked: creche policy --sandbox off"

# Python calls these printable, but they show as nothing: fillers and variation selectors.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)
_NAMES = {"\t": "tab", "\r": "CR", "\n": "LF", " ": "space"}
_LIKE_A_MARK = re.compile(rf"<(?=(?:U\+[0-9A-F]+|{'|'.join(_NAMES.values())})>)")


def _mark(char: str) -> str:
    return f"<{_NAMES.get(char) or f'U+{ord(char):04X}'}>"


def visible(text: str) -> str:
    """One line that no other text gives: even what only looks like a mark gets one."""
    body = _LIKE_A_MARK.sub(_mark("<"), text).rstrip(" ")
    chars = (c if c.isprintable() and not _BLANKS.match(c) else _mark(c) for c in body)
    return "".join(chars) + _mark(" ") * (len(text) - len(text.rstrip(" ")))


def _argument(name: str, value: object) -> list[str]:
    if not isinstance(value, str):
        return [f"  {visible(name)} = {visible(json.dumps(value, ensure_ascii=False))}"]
    lines = enumerate(value.split("\n"), 1)
    return [f"  {visible(name)}:", *(f"  {number:>4} | {visible(line)}" for number, line in lines)]


def arguments(approval: Approval) -> list[str]:
    lines = [line for item in approval.arguments.items() for line in _argument(*item)]
    return lines or ["  It has no arguments."]


def heading(approval: Approval) -> list[str]:
    facts = {
        "tool": approval.tool + (", called from a Python cell" if approval.from_cell else ""),
        "in": approval.workspace,
        "session": approval.session_id,
    }
    if approval.state == "pending":
        facts["expires"] = wording.local_time(approval.expires_at)
    else:
        facts["state"] = approval.state
    if approval.note:
        facts["note"] = approval.note
    lines = [f"  {label:<9}{visible(fact)}" for label, fact in facts.items()]
    return [f"Approval {approval.id}", *lines]


def warning(approval: Approval) -> list[str]:
    """It goes last, where long arguments cannot push it out of sight."""
    lacks_one = approval.outside_sandbox and approval.tool != "shell_outside"
    return [_NO_SANDBOX] * lacks_one + [OUTSIDE] * approval.outside_sandbox


def whole(approval: Approval) -> list[str]:
    return [*heading(approval), *arguments(approval), *warning(approval)]


def how_to_answer(approval: Approval) -> str:
    return f"  creche approve {approval.id}\n  creche deny {approval.id} [--note TEXT]"


def understand(typed: str) -> tuple[bool, str | None]:
    """Only a bare yes approves. Anything more than a bare no is passed on as the note."""
    if typed.lower() in ("y", "yes"):
        return True, None
    return False, re.sub(r"(?i)^(?:n(?:[\s,.:;]+|$)|no$)", "", typed)[:NOTE_CHARS_MAX] or None
