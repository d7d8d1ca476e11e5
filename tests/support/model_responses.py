"""OpenAI's Responses. Nothing is stored, so reasoning must come back encrypted."""

import secrets
from itertools import groupby

from tests.support import model_rules as rules
from tests.support.model_chat import EFFORT, SHARED_OPTIONS
from tests.support.model_request import Request
from tests.support.model_rules import NULL, Fault, Tagged, require

STATUS = {"in_progress", "completed", "incomplete"}
INPUT_PARTS = {
    "input_text": {"text": str},
    "input_image": {"image_url": str, "detail?": {"auto", "low", "high", "original"}},
}
OUTPUT_PARTS = {"output_text": {"text": str, "annotations?": list, "logprobs?": list}}
ITEM = Tagged(
    "type",
    "message",
    message={
        "role": {"system", "developer", "user", "assistant"},
        "content": (str, [Tagged("type", **INPUT_PARTS, **OUTPUT_PARTS)]),
        "id?": str,
        "status?": STATUS,
        "phase?": ({"commentary", "final_answer"}, NULL),
    },
    function_call={"call_id": str, "name": str, "arguments": str, "id?": str, "status?": STATUS},
    function_call_output={"call_id": str, "output": (str, [Tagged("type", **INPUT_PARTS)])},
    reasoning={
        "id": str,
        "summary": [{"type": {"summary_text"}, "text": str}],
        "content?": [{"type": {"reasoning_text"}, "text": str}],
        "encrypted_content?": (str, NULL),
        "status?": STATUS,
    },
)
TOOL = {
    "type": {"function"},
    "name": str,
    "description?": str,
    "parameters": dict,
    "strict": (bool, NULL),
}
ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}
AFTER = "_after_"
"""Joins an item's ID to that of the reasoning which led to it."""
INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def _kind(item):
    return item.get("type", "message")


def _speaker(item):
    return "tool" if _kind(item) == "function_call_output" else item.get("role", "assistant")


def _parts(content, allowed):
    if isinstance(content, str):
        return [rules.text_part(content)]
    for part in content:
        require(part["type"] in allowed, f"Invalid value: '{part['type']}' for this role.")
    return [
        rules.text_part(part["text"]) if "text" in part else rules.image_part(part["image_url"])
        for part in content
    ]


def _assistant_message(items):
    texts, calls = [], []
    for item in items:
        if _kind(item) == "message":
            require(item["content"], "a message is blank")
            texts += _parts(item["content"], OUTPUT_PARTS)
        elif _kind(item) == "function_call":
            calls.append(rules.tool_call(item["call_id"], item["name"], item["arguments"]))
    message = {"role": "assistant", "content": rules.plain(texts) or None}
    return message | ({"tool_calls": calls} if calls else {})


class ResponsesRequest(Request):
    protocol = "responses"
    shape = SHARED_OPTIONS | {
        "input": [ITEM],
        "instructions?": str,
        "tools?": [TOOL],
        "include?": [{"reasoning.encrypted_content"}],
        "max_output_tokens?": int,
        "reasoning?": {
            "effort?": EFFORT,
            "summary?": {"auto", "concise", "detailed"},
            "context?": {"auto", "current_turn", "all_turns"},
        },
        "stream_options?": {"include_obfuscation?": bool},
        "text?": dict,
        "truncation?": {"auto", "disabled"},
    }

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._id = f"resp_{secrets.token_hex(8)}"
        self._output, self._open = [], None
        self._sequence = 0

    @property
    def output_tokens_max(self):
        return self.body.get("max_output_tokens")

    @property
    def effort(self):
        return self.body.get("reasoning", {}).get("effort")

    def _in_chat_form(self):
        if "instructions" in self.body:
            yield {"role": "system", "content": self.body["instructions"]}
        for speaker, items in groupby(self.body["input"], _speaker):
            if speaker == "assistant":
                yield _assistant_message(items)
            elif speaker == "tool":
                results = [(item["call_id"], _parts(item["output"], INPUT_PARTS)) for item in items]
                yield from rules.results_then_images(results)
            else:
                role = "user" if speaker == "user" else "system"
                for item in items:
                    parts = _parts(item["content"], INPUT_PARTS)
                    yield {"role": role, "content": rules.plain(parts)}

    def _check_own_rules(self):
        require((self.output_tokens_max or 16) >= 16, "max_output_tokens is below 16")
        tools = self.body.get("tools", ())
        rules.check_tools([(tool["name"], tool["parameters"], tool["strict"]) for tool in tools])
        items, seen = self.body["input"], set()
        for item, following in zip(items, [*items[1:], None], strict=False):
            if (item_id := item.get("id")) is None:
                continue
            is_legal = rules.is_identifier(item_id, 64)
            require(is_legal and item_id.startswith(ID_PREFIXES[_kind(item)]), "an ID is illegal")
            require(item_id not in seen, f"Duplicate item found with id {item_id}.")
            seen.add(item_id)
            if _kind(item) == "reasoning":
                self._check_reasoning(item, following)
            elif cause := item_id.partition(AFTER)[2]:
                lack = f"was provided without its required 'reasoning' item: '{cause}'."
                require(cause in seen, f"Item '{item_id}' of type '{_kind(item)}' {lack}")

    def _check_reasoning(self, item, following):
        item_id, encrypted = item["id"], item.get("encrypted_content")
        require(encrypted, f"Item with id '{item_id}' not found. Items are not persisted.")
        require(
            encrypted == self.sign(item_id),
            f"The encrypted content for item {item_id} could not be verified.",
            code="invalid_encrypted_content",
        )
        require(not item.get("content"), "a reasoning item's content must be empty")
        require(
            following and _speaker(following) == "assistant",
            f"Item '{item_id}' of type 'reasoning' was provided without its required following "
            "item.",
        )

    def overflow(self, window):
        message = (
            "Your input exceeds the context window of this model. "
            "Please adjust your input and try again."
        )
        return Fault(message, param="input", code="context_length_exceeded")

    def _event(self, kind, **fields):
        self._sequence += 1
        return {"type": f"response.{kind}", "sequence_number": self._sequence - 1, **fields}

    def _item_event(self, kind, **fields):
        place = {"item_id": self._open["id"], "output_index": len(self._output)}
        return self._event(kind, **place, **fields)

    def _response_event(self, kind, status, **fields):
        response = {"id": self._id, "object": "response", "model": self.body["model"]}
        response |= {"status": status, "output": list(self._output)}
        response |= {"error": None, "incomplete_details": None, "usage": None}
        return self._event(kind, response=response | fields)

    def _between_items(self, status="completed"):
        """Open the stream, or close the item that is open."""
        if self._sequence == 0:
            return [
                self._response_event(kind, "in_progress") for kind in ("created", "in_progress")
            ]
        if (item := self._open) is None:
            return []
        frames = []
        if item["type"] == "message":
            (part,) = item["content"]
            frames.append(self._item_event("output_text.done", content_index=0, text=part["text"]))
            frames.append(self._item_event("content_part.done", content_index=0, part=part))
        elif item["type"] == "function_call":
            arguments = item["arguments"]
            frames.append(self._item_event("function_call_arguments.done", arguments=arguments))
        if "status" in item:
            item["status"] = status
        frames.append(self._event("output_item.done", output_index=len(self._output), item=item))
        self._output.append(item)
        self._open = None
        return frames

    def _add(self, kind, **fields):
        frames = self._between_items()
        item_id = f"{ID_PREFIXES[kind]}_{secrets.token_hex(8)}"
        if kind != "reasoning" and self._output and self._output[-1]["type"] == "reasoning":
            item_id += AFTER + self._output[-1]["id"]
        self._open = {"id": item_id, "type": kind, **fields}
        index = len(self._output)
        return [*frames, self._event("output_item.added", output_index=index, item={**self._open})]

    def text_frames(self, *pieces):
        frames = []
        if self._open is None or self._open["type"] != "message":
            frames = self._add("message", role="assistant", status="in_progress", content=[])
            part = {"type": "output_text", "text": "", "annotations": []}
            frames.append(self._item_event("content_part.added", content_index=0, part=part))
            self._open["content"] = [dict(part)]
        self._open["content"][0]["text"] += "".join(pieces)
        return frames + [
            self._item_event("output_text.delta", content_index=0, delta=piece) for piece in pieces
        ]

    def thinking_frames(self, text, signed=True):
        # The encrypted content of an item that has only begun may be incomplete.
        frames = self._add("reasoning", summary=[], encrypted_content="gAAAA")

        def summary(kind, **fields):
            frames.append(self._item_event(f"reasoning_summary_{kind}", summary_index=0, **fields))

        part = {"type": "summary_text", "text": text}
        if text and self.body.get("reasoning", {}).get("summary"):
            summary("part.added", part=part | {"text": ""})
            summary("text.delta", delta=text)
            summary("text.done", text=text)
            summary("part.done", part=part)
            self._open["summary"] = [part]
        self._open["encrypted_content"] = self.sign(self._open["id"]) if signed else None
        return frames + (self._between_items() if signed else [])

    def call_frames(self, name, arguments, call_id):
        call = {"call_id": call_id, "name": name, "arguments": "", "status": "in_progress"}
        frames = self._add("function_call", **call)
        self._open["arguments"] = arguments
        halves = arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]
        return frames + [self._item_event("function_call_arguments.delta", delta=h) for h in halves]

    def last_frames(self, reason="stop", usage=None):
        if reason == "error":
            return self.failure_frames("The server had an error.")
        prompt, cached, completion, reasoning = self._counts(usage)
        usage = {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens": completion,
            "output_tokens_details": {"reasoning_tokens": reasoning},
            "total_tokens": prompt + completion,
        }
        status = "incomplete" if reason in INCOMPLETE else "completed"
        details = {"reason": INCOMPLETE[reason]} if reason in INCOMPLETE else None
        frames = self._between_items(status)
        return [
            *frames,
            self._response_event(status, status, usage=usage, incomplete_details=details),
        ]

    def failure_frames(self, message):
        error = {"code": "server_error", "message": message}
        return [self._response_event("failed", "failed", error=error)]
