"""A prompt as an Anthropic Messages request."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import orjson

from owners.runtime.providers import caching, efforts
from owners.runtime.providers.features import Feature, may_hint
from owners.runtime.providers.projection import (
    AssistantMessage,
    Conversation,
    Exchange,
    Part,
    Speech,
    Thought,
    UserMessage,
)
from owners.runtime.providers.prompt import Prompt
from owners.runtime.providers.target import Target
from owners.runtime.tools import Tool
from owners.shapes import Json
from store.images import Image

SAFE_OUTPUT_TOKENS = 4096
"""A cap that every model allows. The protocol has no way to leave it out."""
THINKING_TOKENS_MIN = 1024

# After version 4, Claude thinks by default, but shows none of it unless asked. To ask any other
# model might start it thinking, at a price.
_THINKS_UNASKED = r"(?i)claude-(?!([a-z]+-)?[2-4](?!\d))"
_THINKING_TOKENS = {
    "minimal": THINKING_TOKENS_MIN,
    "low": 2048,
    "medium": 8192,
    "high": 16384,
    "xhigh": 24576,
    "max": 32768,
}


def encode(target: Target, prompt: Prompt, avoid: frozenset[str]) -> Json:
    cap = prompt.output_tokens_max or SAFE_OUTPUT_TOKENS
    if Feature.OUTPUT_CAP in avoid:
        cap = min(cap, SAFE_OUTPUT_TOKENS)
    request: Json = {"model": target.model, "stream": True, "max_tokens": cap}
    request |= _thinking(target, cap, prompt.conversation, avoid)
    if prompt.tools:
        request["tools"] = [_tool(tool, avoid) for tool in prompt.tools]
    if prompt.system.strip():
        request["system"] = [{"type": "text", "text": prompt.system}]
    request["messages"] = messages = [
        {"role": role, "content": [block for _, block in blocks]}
        for role, blocks in groupby(_blocks(prompt), lambda pair: pair[0])
    ]
    for mark in cache_marks(prompt, avoid):
        through = mark["through"]
        marked = messages[mark["index"]]["content"] if through == "input" else request[through]
        marked[-1]["cache_control"] = {"type": "ephemeral"}
    return request


def cache_marks(prompt: Prompt, avoid: frozenset[str]) -> list[Json]:
    """Four at most: the tools, the system prompt, and the last two of the user's turns.

    The last writes the cache. The one before is where the previous request wrote it, which the
    server would not find by itself behind a reply with many blocks.
    """
    if Feature.CACHE_MARKS in avoid:
        return []
    # Turns alternate, and the first and the last are the user's.
    last = 2 * sum(isinstance(message, AssistantMessage) for message in prompt.conversation)
    places = [
        ("tools", None, bool(prompt.tools)),
        ("system", None, bool(prompt.system.strip())),
        ("input", last - 2, last > 0),
        ("input", last, True),
    ]
    return [
        {"through": through, "index": index, "ttl_seconds": caching.SECONDS}
        for through, index, exists in places
        if exists
    ]


def _thinking(target: Target, cap: int, conversation: Conversation, avoid: frozenset[str]) -> Json:
    fields: Json = {}
    is_adaptive = Feature.ADAPTIVE_THINKING not in avoid
    # Only a budget can be minimal.
    lacking = {efforts.feature("minimal")} if is_adaptive else set()
    effort = efforts.nearest(target.effort, avoid | lacking)
    if effort == "none":
        off = "between_tools" if Feature.DISABLED_THINKING in avoid else "disabled"
        fields["thinking"] = {"type": off}
    elif effort is None:
        thinks_anyway = re.search(_THINKS_UNASKED, target.model)
        if thinks_anyway and may_hint(Feature.ADAPTIVE_THINKING, avoid):
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
    elif is_adaptive:
        fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        if Feature.EFFORT not in avoid:
            fields["output_config"] = {"effort": effort}
    else:  # an older model, which takes a budget out of the cap
        budget = min(_THINKING_TOKENS.get(effort, _THINKING_TOKENS["medium"]), cap // 2)
        if budget >= THINKING_TOKENS_MIN and _may_think(conversation):
            fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
    if Feature.THINKING in avoid:
        fields.pop("thinking", None)
    return fields


def _may_think(conversation: Conversation) -> bool:
    """With a budget, a tool loop that is under way must have opened with a thought.

    Ours may not have: another model began it, or its reasoning was refused. Words that come with
    a tool's results do not end the loop, since they are sent in the same turn.
    """
    opening = None
    for message in conversation:
        if isinstance(message, AssistantMessage):
            opening = (opening or message) if message.exchanges else None
    return opening is None or isinstance(opening.parts[0], Thought)


def _tool(tool: Tool, avoid: frozenset[str]) -> Json:
    told: Json = {"name": tool.name, "description": tool.description}
    # Or the server holds each argument back until it is whole, and a long one is a long silence.
    # The price is that it no longer checks them, so they may not be JSON.
    if may_hint(Feature.EAGER_INPUT, avoid):
        told["eager_input_streaming"] = True
    return told | {"input_schema": tool.parameters}


def _blocks(prompt: Prompt) -> Iterator[tuple[str, Json]]:
    """Each block with its role. Results follow their calls at once, so they lead their turn."""
    for message in prompt.conversation:
        if isinstance(message, UserMessage):
            yield from (("user", block) for block in _content(message.text, message.images, prompt))
        else:
            yield from (("assistant", _part(part)) for part in message.parts)
            yield from (("user", _result(call, prompt)) for call in message.exchanges)


def _content(text: str, images: Sequence[Image], prompt: Prompt) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": text}] if text else []
    for image in images:
        source = {"type": "base64", "media_type": image.mime_type, "data": prompt.base64(image)}
        blocks.append({"type": "image", "source": source})
    return blocks


def _part(part: Part) -> Json:
    if isinstance(part, Speech):
        return {"type": "text", "text": part.text}
    if isinstance(part, Exchange):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": _input(part)}
    if "data" in part.private:
        return {"type": "redacted_thinking"} | part.private
    return {"type": "thinking", "thinking": part.text} | part.private


def _input(call: Exchange) -> object:
    try:
        # Read by the library that will write it, which has no room for a 30-digit integer.
        return orjson.loads(call.arguments)
    except orjson.JSONDecodeError:
        return {}


def _result(call: Exchange, prompt: Prompt) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": call.id}
    block["content"] = _content(call.result, call.images, prompt)
    if call.failed and not call.images:  # an error may hold only text
        block["is_error"] = True
    return block
