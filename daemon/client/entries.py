"""Transcript entries, and the content that is too large to travel inside one."""

import json
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from attrs import evolve, frozen

from daemon.client.decoding import Json, converter, decode, parse
from daemon.client.errors import ProtocolError


@frozen
class Reference:
    url: str
    field: str
    bytes: int


@frozen
class Diff:
    path: str
    diff: str
    added: int
    removed: int


@frozen
class NoDiff:
    path: str
    reason: str


@frozen
class Trace:
    changes: list[Diff | NoDiff]


@frozen
class TextPart:
    text: str


@frozen
class JsonPart:
    field: str
    value: Any


@frozen
class TracePart:
    trace: Trace


@frozen
class OtherPart:
    kind: str


Part = TextPart | JsonPart | TracePart | OtherPart
_PARTS: dict[str, type[Part]] = {"text": TextPart, "json": JsonPart, "trace": TracePart}


def _part(value: Json, _: object) -> Part:
    return converter.structure(value, _PARTS.get(value["kind"], OtherPart))


converter.register_structure_hook(Part, _part)


@frozen
class Call:
    name: str
    tool_call_id: str
    progress_call_id: str | None

    @property
    def id(self) -> str:
        return self.progress_call_id or self.tool_call_id


@frozen
class Mail:
    sender_label: str


@frozen
class Entry:
    id: str
    position: int
    kind: Literal[
        "user",
        "assistant",
        "thinking",
        "tool_call",
        "tool_result",
        "note",
        "continuation",
        "compaction",
        "image_fit",
    ]
    turn_id: str | None
    input_id: str | None
    created_at: datetime | None
    content: list[Part]
    content_complete: bool
    tool: Call | None
    mail: Mail | None = None
    turn_type: str | None = None

    @property
    def is_from_outside(self) -> bool:
        """A prompt that neither a client nor an agent sent."""
        return self.turn_type in ("webhook", "scheduled")

    @property
    def sender(self) -> str | None:
        """Of a prompt that no client sent."""
        if self.mail:
            return "the webhook " * (self.turn_type == "webhook") + self.mail.sender_label
        return "the schedule" if self.turn_type == "scheduled" else None

    @property
    def went_well(self) -> bool:
        """Of a tool's result."""
        return self.value("status") in ("ok", None)

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content if isinstance(part, TextPart))

    @property
    def changes(self) -> list[Diff | NoDiff]:
        traces = (part.trace for part in self.content if isinstance(part, TracePart))
        return [change for trace in traces for change in trace.changes]

    def value(self, field: str) -> Any:
        values = (p.value for p in self.content if isinstance(p, JsonPart) and p.field == field)
        return next(values, None)

    def completed_by(self, fields: dict[str, bytes]) -> "Entry":
        """This entry, with its stored fields in place of the shortened ones."""
        content: list[Part] = [part for part in self.content if isinstance(part, JsonPart)]
        for field, data in fields.items():
            if field in ("text", "result"):
                content.append(TextPart(data.decode(errors="replace")))
            elif field == "trace":
                content.append(TracePart(decode(parse(data), Trace)))
            elif field == "arguments":
                arguments = data.decode(errors="replace")
                with suppress(ValueError, RecursionError):  # a model's call need not be JSON
                    arguments = json.loads(arguments)
                content.append(JsonPart(field, arguments))
        return evolve(self, content=content, content_complete=True)


@frozen
class Piece:
    field: str
    offset_bytes: int
    encoding: Literal["utf8", "base64"]
    text: str
    complete: bool


def join(pieces: Iterable[Piece]) -> dict[str, bytes]:
    """The bytes of each field, checked to be all there."""
    fields: dict[str, bytearray] = {}
    complete: dict[str, bool] = {}
    for piece in pieces:
        data = fields.setdefault(piece.field, bytearray())
        if piece.offset_bytes != len(data):
            raise ProtocolError("pages of content do not meet")
        try:
            data += piece.text.encode() if piece.encoding == "utf8" else b64decode(piece.text)
        except ValueError:
            raise ProtocolError("content is not in its stated encoding") from None
        complete[piece.field] = piece.complete
    if not all(complete.values()):
        raise ProtocolError("content stops short of its end")
    return {field: bytes(data) for field, data in fields.items()}
