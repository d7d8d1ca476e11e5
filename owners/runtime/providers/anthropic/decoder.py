"""An Anthropic Messages stream as events."""

from collections.abc import Iterator
from typing import Any

from attrs import Factory, define

from owners.runtime.providers.decoding import (
    Decoder,
    arguments_text,
    counter,
    identifier,
    latest,
    mend_arguments,
    reported_cost,
    text,
)
from owners.runtime.providers.events import (
    CallDelta,
    ModelEvent,
    PrivateData,
    TextDelta,
    Tokens,
)

_PROMPT_COUNTERS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


@define
class _Block:
    number: int
    kind: str
    fragments: list[str] = Factory(list)
    """Of a call's arguments, or of a thought's signature, until the block is closed."""

    def close(self) -> Iterator[ModelEvent]:
        fragments, self.fragments = self.fragments, []
        if self.kind == "tool_use":
            yield from mend_arguments(self.number, fragments)
        elif fragments:
            yield PrivateData(self.number, {"signature": "".join(fragments)})


class AnthropicDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self._open: dict[object, _Block] = {}
        self._prompt_counts: dict[str, int | None] = dict.fromkeys(_PROMPT_COUNTERS)

    def _decode(self, kind: str, event: Any) -> Iterator[ModelEvent]:
        index = event.get("index")
        match kind:
            case "content_block_delta":
                yield from self._decode_delta(index, event["delta"])
            case "content_block_start":
                yield from self._start(index, event["content_block"])
            case "content_block_stop" if index in self._open:
                yield from self._open[index].close()
            case "message_start":
                yield from self._decode_message(event.get("message") or {})
            case "message_delta":
                delta = event.get("delta") or {}
                yield from self._decode_usage(event.get("usage") or delta.get("usage"))
                if delta.get("stop_reason"):
                    self._decode_ending(delta)
            case "message_stop":
                yield from self._decode_usage(event.get("usage"))
                self._finish(None)
                self._done = True
            case "message" | "" if "content" in event and not self._open:  # not streamed
                yield from self._decode_message(event)
                self._decode_ending(event)

    def _decode_ending(self, ending: Any) -> None:
        details = ending.get("stop_details") or {}
        self._finish(ending.get("stop_reason"), explanation=details.get("explanation"))

    def _decode_message(self, message: Any) -> Iterator[ModelEvent]:
        for index, body in enumerate(message.get("content") or ()):
            yield from self._start(index, body)
        yield from self._decode_usage(message.get("usage"))

    def _start(self, index: object, body: Any) -> Iterator[ModelEvent]:
        if index in self._open:  # some servers give every block the same index
            yield from self._open[index].close()
        block = self._open[index] = _Block(self._new_block(), text(body.get("type")))
        if block.kind == "tool_use":
            native_id, name = identifier(body.get("id")), text(body.get("name"))
            arguments = arguments_text(body.get("input") or None)
            block.fragments += filter(None, [arguments])
            yield CallDelta(block.number, native_id, name, arguments)
        elif block.kind in ("thinking", "redacted_thinking"):
            yield TextDelta(block.number, "thinking", text(body.get("thinking")))
            block.fragments += filter(None, [text(body.get("signature"))])
            if data := text(body.get("data")):
                yield PrivateData(block.number, {"data": data})
        elif block.kind == "text" and (words := text(body.get("text"))):
            yield TextDelta(block.number, "text", words)

    def _decode_delta(self, index: object, delta: Any) -> Iterator[ModelEvent]:
        if words := text(delta.get("text")):
            yield from self._expect(index, "text")
            yield TextDelta(self._open[index].number, "text", words)
        elif words := text(delta.get("thinking")):
            yield from self._expect(index, "thinking")
            yield TextDelta(self._open[index].number, "thinking", words)
        if signature := text(delta.get("signature")):
            yield from self._expect(index, "thinking")
            self._open[index].fragments.append(signature)
        elif fragment := arguments_text(delta.get("partial_json")):
            block = self._open[index]
            if block.kind == "tool_use":  # and not a tool that the server runs itself
                block.fragments.append(fragment)
                yield CallDelta(block.number, "", "", fragment)

    def _expect(self, index: object, kind: str) -> Iterator[ModelEvent]:
        """Start the block, if the server did not."""
        if index not in self._open or self._open[index].kind != kind:
            yield from self._start(index, {"type": kind})

    def _decode_usage(self, usage: object) -> Iterator[Tokens]:
        counts = self._prompt_counts
        for name in counts:
            counts[name] = latest(counts[name], counter(usage, name))
        fresh, cached, written = counts.values()
        # Here, unlike in OpenAI's protocols, the input count leaves out what touched the cache.
        prompt = None if fresh is None else fresh + (cached or 0) + (written or 0)
        completion = counter(usage, "output_tokens")
        reasoning = counter(usage, "output_tokens_details.thinking_tokens")
        cost = reported_cost(usage)
        yield from self._count(Tokens(prompt, cached, completion, written, reasoning, cost))

    def _settle(self) -> Iterator[ModelEvent]:
        for block in self._open.values():
            yield from block.close()
