"""The latest request that was prepared for each session, for a person to inspect."""

import json
from collections.abc import Iterator, Sequence

from attrs import frozen

from owners.common.shapes import Json
from owners.runtime.models.projection import AssistantMessage, Conversation
from owners.runtime.models.target import Target
from owners.tools.declaration import Tool

SNAPSHOTS_MAX = 64
WEIGHT_MAX = 64 * 2**20
PAGE_BYTES_MAX = 32 * 1024


@frozen
class Section:
    id: str
    label: str
    item_count: int
    pages: Sequence[str]
    omitted: str | None = None


@frozen(repr=False)
class PreparedContext:
    """Immutable. It shares its strings with the turn, and is rendered only when it is read."""

    id: str
    captured_at: int
    target: Target
    window_tokens: int | None
    compaction: Json
    weight: int
    system: str
    tools: Sequence[Tool]
    conversation: Conversation

    def sections(self) -> list[Section]:
        tools = [
            json.dumps({"name": t.name, "description": t.description, "parameters": t.parameters})
            for t in self.tools
        ]
        history = "\n\n".join(_render(self.conversation))
        omitted = "Image data, and reasoning that only its provider can read."
        return [
            Section("instructions", "System prompt", 1, _paginate(self.system)),
            Section("tools", "Tools", len(tools), _paginate("\n".join(tools))),
            Section("history", "Conversation", len(self.conversation), _paginate(history), omitted),
        ]


def _render(conversation: Conversation) -> Iterator[str]:
    for message in conversation:
        if not isinstance(message, AssistantMessage):
            yield f"## user\n{message.text}"
        else:
            yield f"## assistant\n{message.text}"
            for call in message.exchanges:
                yield f"### {call.name} {call.arguments}\n{call.result}"
        yield from (
            f"[{image.mime_type}, {image.width}x{image.height}]" for image in message.images
        )


def _paginate(text: str) -> list[str]:
    data, offset, pages = text.encode(), 0, list[str]()
    while offset < len(data) or not pages:
        pages.append(data[offset : offset + PAGE_BYTES_MAX].decode(errors="ignore"))
        offset += len(pages[-1].encode())
    return pages


class Contexts:
    """In memory only. Past its bounds, the session that has waited longest loses its snapshot."""

    def __init__(self) -> None:
        self._latest: dict[str, PreparedContext] = {}
        self._weight = 0

    def latest(self, session_id: str) -> PreparedContext | None:
        return self._latest.get(session_id)

    def publish(self, session_id: str, context: PreparedContext | None) -> None:
        self._forget(session_id)
        if context is None:
            return
        while self._latest and (len(self._latest) >= SNAPSHOTS_MAX or self._weight > WEIGHT_MAX):
            self._forget(next(iter(self._latest)))
        self._latest[session_id] = context
        self._weight += context.weight

    def _forget(self, session_id: str) -> None:
        if context := self._latest.pop(session_id, None):
            self._weight -= context.weight
