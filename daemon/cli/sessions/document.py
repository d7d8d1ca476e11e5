"""A transcript as Markdown, in which no message can add HTML, a link or an image, or pose as
another message. Whatever could do so goes in a code block.
"""

import json
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from daemon.cli.screen import inert, spelled_out
from daemon.client.decoding import Json, decode
from daemon.client.entries import Diff, Entry
from daemon.client.shapes import Session

PROSE_CHARS_MAX = 64 * 1024

_TITLES = {"user": "You", "assistant": "Agent", "continuation": "Asked to go on"}
_LANGUAGES = {"code": "python", "command": "sh"}
# Even in a code span: renderers disagree on where those end.
_ACTIVE = re.compile(r"<[^\s=]|\]\(|\]:|!\[")
_PARSER = MarkdownIt("commonmark").disable("inline")


def _inline(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>&#|~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", spelled_out(text))


def fenced(text: str, language: str = "text") -> str:
    text = inert(text).removesuffix("\n")
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def prose(text: str) -> str:
    """Harmless Markdown keeps its form, inside a quotation that it cannot leave."""
    if len(text) > PROSE_CHARS_MAX:
        return fenced(text)
    lines = [f"> {line}" if line else ">" for line in inert(text).strip("\n").split("\n")]
    outside_code = list(lines)
    for token in _PARSER.parse("\n".join(lines)):
        if token.type == "fence" and token.map:
            first, end = token.map
            outside_code[first + 1 : end] = [""] * (end - first - 1)
    return fenced(text) if _ACTIVE.search("\n".join(outside_code)) else "\n".join(lines)


def opening(session: Session) -> str:
    facts = {
        "Session": session.id,
        "Sub-agent of": session.parent_id,
        "Folder": session.workspace,
        "Model": session.model,
        "Begun": session.created_at and f"{session.created_at:%Y-%m-%d %H:%M} UTC",
    }
    lines = (f"- {label}: {_inline(fact)}" for label, fact in facts.items() if fact)
    return "\n".join([f"# {_inline(session.name or 'A session')}", "", *lines])


def _title(entry: Entry) -> str:
    if entry.sender:
        return f"From {entry.sender}"
    if entry.tool and entry.kind == "tool_call":
        return f"Call to {entry.tool.name}"
    if entry.tool:
        return f"Result of {entry.tool.name} ({entry.value('status')})"
    return _TITLES.get(entry.kind) or entry.kind.replace("_", " ").capitalize()


def _arguments(arguments: object) -> Iterator[str]:
    if isinstance(arguments, str):
        yield fenced(arguments)
        return
    if isinstance(arguments, dict):
        arguments = dict(arguments)
        for name, language in _LANGUAGES.items():
            if isinstance(arguments.get(name), str):
                yield fenced(arguments.pop(name), language)
        if not arguments:
            return
    yield fenced(json.dumps(arguments, indent=2, ensure_ascii=False), "json")


def section(document: Json) -> str:
    entry = decode(document, Entry)
    blocks = [f"## {entry.position} · {_inline(_title(entry))}"]
    if entry.kind == "tool_call":
        blocks += _arguments(entry.value("arguments"))
    elif entry.text:
        is_data = entry.tool or entry.turn_type == "webhook"
        blocks.append(fenced(entry.text) if is_data else prose(entry.text))
    for change in entry.changes:
        if isinstance(change, Diff):
            blocks += [f"Changed {_inline(change.path)}:", fenced(change.diff, "diff")]
        else:
            blocks.append(_inline(f"Changed {change.path}: {change.reason}"))
    for image in (part["image"] for part in document["content"] if part["kind"] == "image"):
        blocks.append(_inline(f"Image: {image['mime_type']}, {image['width']}x{image['height']}"))
    return "\n\n".join(blocks)
