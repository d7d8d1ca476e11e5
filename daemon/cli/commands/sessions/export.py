"""`creche export`

It holds one page of entries at a time, however long the transcript. In its Markdown no
message can add HTML, a link or an image, or pose as another: what could goes in a code block.
"""

import json
import re
from base64 import b64encode
from collections.abc import Iterator

import click
from markdown_it import MarkdownIt

from daemon.cli.commands import Command
from daemon.cli.options import SESSION, flag
from daemon.cli.render.screen import Screen, inert, spelled_out
from daemon.client.api import Client, session_path
from daemon.client.decoding import Json, decode, parse
from daemon.client.entries import Diff, Entry
from daemon.client.errors import ProtocolError
from daemon.client.shapes import Session

FORMAT = 1
PROSE_CHARS_MAX = 64 * 1024

_SESSION_FIELDS = (
    *("id", "name", "workspace", "parent_id", "root_id", "address", "created_at", "activity_at"),
    *("provider_profile", "model", "effort", "last_turn", "spent"),
)
_TITLES = {"user": "You", "assistant": "Agent", "continuation": "Asked to go on"}
_LANGUAGES = {"code": "python", "command": "sh"}
# Even in a code span: renderers disagree on where those end.
_ACTIVE = re.compile(r"<[^\s=]|\]\(|\]:|!\[")
_PARSER = MarkdownIt("commonmark").disable("inline")


@click.command(cls=Command)
@click.argument("session", type=SESSION)
# Not `as_json`, since this JSON is printed a piece at a time.
@flag("--json is_json", "Print JSON, with exact text and images.")
def export(client: Client, screen: Screen, session: str, is_json: bool) -> None:
    """Print a session's whole transcript, as Markdown or JSON.

    \b
      creche export 019b2f6e-41d0 > session.md
      creche export 019b2f6e-41d0 --json | jq '.entries | length'
    """
    read = client.session_document(client.resolve_session(session))
    seen = decode(read, Session)
    entries = whole_entries(client, seen.id, seen.history.high_water, with_images=is_json)
    if is_json:
        about = json.dumps({name: read.get(name) for name in _SESSION_FIELDS})
        screen.result(f'{{"format": {FORMAT}, "session": {about}, "entries": [')
    else:
        screen.result(opening(seen))
    for index, entry in enumerate(entries):
        if screen.is_unread:
            return
        comma = "," if index else " "
        screen.result(comma + json.dumps(entry) if is_json else "\n" + section(entry))
    if is_json:
        screen.result("]}")


def whole_entries(
    client: Client, session_id: str, through: int, *, with_images: bool
) -> Iterator[Json]:
    """With nothing shortened. `with_images` gives each image its bytes, as base64 in `data`."""
    for document in client.history(session_id, "after", 0):
        if (entry := decode(document, Entry)).position > through:
            return
        images = [part["image"] for part in document["content"] if part["kind"] == "image"]
        if not entry.content_complete or (images and with_images):
            fields = client.content(session_path(session_id, "history", entry.id))
            for image in images if with_images else ():
                if (data := fields.get(image.pop("reference")["field"])) is None:
                    raise ProtocolError("an entry's content lacks its image")
                image["data"] = b64encode(data).decode()
            if not entry.content_complete:
                document = _completed(document, entry.completed_by(fields), fields)
        yield document


def _completed(document: Json, whole: Entry, fields: dict[str, bytes]) -> Json:
    first: Json = {"kind": "text", "text": whole.text}
    if "arguments" in fields:
        first = {"kind": "json", "field": "arguments", "value": whole.value("arguments")}
    content = [first, *(part for part in document["content"] if part["kind"] in ("json", "image"))]
    if "trace" in fields:
        content.append({"kind": "trace", "trace": parse(fields["trace"])})
    return document | {"content": content, "content_complete": True}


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
