"""A Chat Completions stream as events.

`<think>` tags in the content are left alone: a model may be writing about them, and servers that
know their model's tags move the reasoning to a field of its own.
"""

from collections.abc import Iterator
from typing import Any, Literal

from attrs import Factory, define

from owners.runtime.providers.decoding import (
    Decoder,
    arguments_text,
    identifier,
    mend_arguments,
    openai_tokens,
    text,
)
from owners.runtime.providers.events import CallDelta, ModelEvent, PrivateData, TextDelta
from owners.shapes import Json

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_DETAIL_TEXT_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}


@define
class _Call:
    block: int
    index: object
    native_id: str
    name: str
    fragments: list[str] = Factory(list)

    def is_followed_by(self, native_id: str, name: str, arguments: str) -> bool:
        """Whether a named fragment starts a new call. Some servers give all one index, or none."""
        if self.name and name != self.name:
            return True
        if native_id and self.native_id:
            return native_id != self.native_id
        looks_whole = bool(self.name and self.fragments) and self.fragments[-1].rstrip().endswith(
            "}"
        )
        return looks_whole and arguments.lstrip()[:1] in ("", "{")


class ChatDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self._text_blocks = {"thinking": self._new_block(), "text": self._new_block()}
        self._heard: set[str] = set()
        self._reasoning_field: str | None = None
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._unsettled = False

    def _decode(self, kind: str, chunk: Any) -> Iterator[ModelEvent]:
        choice = (chunk.get("choices") or [{}])[0]
        if delta := choice.get("delta"):
            yield from self._decode_delta(delta)
        if message := choice.get("message"):  # not streamed, or repeated whole at the end
            self._has_refused |= bool(message.get("refusal"))
            yield from self._decode_delta(self._unheard(message))
        reason = choice.get("finish_reason")
        if choice.get("error"):
            self._fail(choice)
        elif reason or (message and "delta" not in choice and not self.result):
            self._finish(reason)
        if reason and (native_reason := choice.get("native_finish_reason")):  # behind a gateway
            self._finish(native_reason)
        groq = chunk.get("x_groq") or {}
        if usage := chunk.get("usage") or choice.get("usage") or groq.get("usage"):
            yield from self._count(openai_tokens(usage))

    def _unheard(self, message: Json) -> Json:
        heard = [
            *(["content", "refusal"] if "text" in self._heard else []),
            *(_REASONING_FIELDS if "thinking" in self._heard else []),
            *(["reasoning_details"] if self._details else []),
            *(["tool_calls", "function_call"] if self._calls else []),
        ]
        unheard = {key: value for key, value in message.items() if key not in heard}
        if calls := unheard.get("tool_calls"):  # each is whole, whatever its index and ID
            unheard["tool_calls"] = [call | {"index": at} for at, call in enumerate(calls)]
        return unheard

    def _decode_delta(self, delta: Any) -> Iterator[ModelEvent]:
        yield from self._decode_reasoning(delta)
        if content := delta.get("content"):
            yield from self._decode_content("text", content)
        yield from self._decode_refusal(delta)
        for fragment in delta.get("tool_calls") or ():
            yield from self._decode_call(fragment)
        if function := delta.get("function_call"):  # the form from before there were tools
            yield from self._decode_call({"function": function})

    def _decode_content(
        self, kind: Literal["text", "thinking"], content: Any
    ) -> Iterator[TextDelta]:
        if isinstance(content, list):
            for part in content:
                yield from self._decode_content(kind, part)
        elif isinstance(content, dict):
            yield from self._decode_content("thinking", content.get("thinking"))
            yield from self._decode_content(kind, content.get("text"))
            yield from self._decode_refusal(content)
        elif text(content):
            self._heard.add(kind)
            yield TextDelta(self._text_blocks[kind], kind, content)

    def _decode_refusal(self, part: Any) -> Iterator[TextDelta]:
        if words := part.get("refusal"):
            self._has_refused = True
            yield from self._decode_content("text", words)

    def _decode_reasoning(self, delta: Any) -> Iterator[ModelEvent]:
        block = self._text_blocks["thinking"]
        field = next(filter(delta.get, _REASONING_FIELDS), None)
        if field:
            yield from self._decode_content("thinking", delta[field])
            if self._reasoning_field is None:
                self._reasoning_field = field
                yield PrivateData(block, {"field": field})
        for detail in delta.get("reasoning_details") or ():
            self._unsettled = True
            words = self._add_detail(detail)
            if not self._reasoning_field:  # or they only repeat it
                yield from self._decode_content("thinking", words)
            if "thinking" not in self._heard and len(self._details) == 1:
                yield TextDelta(block, "thinking", "")

    def _add_detail(self, detail: Json) -> str:
        """A detail streams in pieces, and is signed as a whole. Returns this piece's words."""
        key = _DETAIL_TEXT_KEYS.get(detail.get("type", ""))
        words = text(detail.get(key)) if key else ""
        last = self._details[-1] if self._details else {}
        is_same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        is_same &= not (last.get("id") and detail.get("id")) or last["id"] == detail["id"]
        if key and is_same and not last.get("signature"):
            whole = text(last.get(key)) + words
            last |= {name: value for name, value in detail.items() if value} | {key: whole}
        else:
            self._details.append(detail)
        return words

    def _decode_call(self, fragment: Any) -> Iterator[ModelEvent]:
        function = fragment.get("function") or fragment
        native_id, name = identifier(fragment.get("id")), text(function.get("name"))
        arguments, index = arguments_text(function.get("arguments")), fragment.get("index")
        call = self._continued_call(index, native_id, name)
        if call is None or (name and call.is_followed_by(native_id, name, arguments)):
            if not (native_id or name or arguments):
                return
            self._calls.append(call := _Call(self._new_block(), index, native_id, name))
        call.name = call.name or name
        if arguments:
            call.fragments.append(arguments)
            self._unsettled = True
        yield CallDelta(call.block, native_id, name, arguments)
        if extra := fragment.get("extra_content"):
            yield PrivateData(call.block, {"extra_content": extra})

    def _continued_call(self, index: object, native_id: str, name: str) -> _Call | None:
        calls = [call for call in self._calls if index in (None, call.index)]
        if not calls and not name:  # some servers number the fragments, not the calls
            calls = [call for call in self._calls if native_id in ("", call.native_id)]
        calls = [call for call in calls if native_id and call.native_id == native_id] or calls
        return calls[-1] if calls else None

    def _settle(self) -> Iterator[ModelEvent]:
        if not self._unsettled:
            return
        self._unsettled = False
        if self._details:
            private: Json = {"reasoning_details": self._details}
            if self._reasoning_field == "reasoning_content":  # the others give way to the details
                private["field"] = self._reasoning_field
            yield PrivateData(self._text_blocks["thinking"], private)
        for call in self._calls:
            yield from mend_arguments(call.block, call.fragments)
