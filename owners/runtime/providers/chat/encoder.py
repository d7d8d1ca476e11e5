"""A prompt as a Chat Completions request."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from owners.runtime.providers import efforts
from owners.runtime.providers.features import Feature
from owners.runtime.providers.projection import AssistantMessage, Exchange, UserMessage
from owners.runtime.providers.prompt import Prompt
from owners.runtime.providers.target import Target
from owners.runtime.tools import Tool
from owners.shapes import Json

SHORT_CALL_ID_CHARS = 9

# What Gemini takes in place of a signature, on a call that another model made.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def encode(target: Target, prompt: Prompt, avoid: frozenset[str]) -> Json:
    request: Json = {"model": target.model, "stream": True}
    if Feature.STREAM_OPTIONS not in avoid:
        request["stream_options"] = {"include_usage": True}
    effort = efforts.nearest(target.effort, avoid)
    if prompt.tools and Feature.REASONING_WITH_TOOLS in avoid:
        effort = "none"  # to leave it out is not enough for a model that reasons by default
    if effort and Feature.EFFORT not in avoid:
        request["reasoning_effort"] = effort
    if prompt.output_tokens_max and Feature.OUTPUT_CAP not in avoid:
        name = "max_tokens" if Feature.MAX_COMPLETION_TOKENS in avoid else "max_completion_tokens"
        request[name] = prompt.output_tokens_max
    if prompt.tools:
        request["tools"] = [_tool(tool) for tool in prompt.tools]
    messages = list(_messages(prompt, avoid))
    if Feature.REPEATED_ROLES in avoid or Feature.SYSTEM_ROLE in avoid:
        messages = _alternating(messages)
    return request | {"messages": messages}


def _tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _messages(prompt: Prompt, avoid: frozenset[str]) -> Iterator[Json]:
    if prompt.system.strip():
        role = "user" if Feature.SYSTEM_ROLE in avoid else "system"
        yield {"role": role, "content": prompt.system}
    for message in prompt.conversation:
        if isinstance(message, UserMessage):
            yield _user(message, prompt)
            continue
        yield _reply(message, avoid)
        for call in message.exchanges:
            yield {"role": "tool", "tool_call_id": _call_id(call, avoid), "content": call.result}
        if message.images:  # a tool message can hold only text
            yield _user(UserMessage("[The images from those tools]", message.images), prompt)


def _user(message: UserMessage, prompt: Prompt) -> Json:
    images = [
        {"type": "image_url", "image_url": {"url": prompt.data_url(image)}}
        for image in message.images
    ]
    return {"role": "user", "content": _parts(message.text) + images if images else message.text}


def _parts(content: str | list[Json]) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _reply(reply: AssistantMessage, avoid: frozenset[str]) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    for thought in reply.thoughts:
        if field := thought.private.get("field"):
            message[field] = message.get(field, "") + thought.text
        if details := thought.private.get("reasoning_details"):
            message["reasoning_details"] = details
    if Feature.UNREASONED_CALLS in avoid:  # DeepSeek wants it even of a reply with no call
        message.setdefault("reasoning_content", " ")  # an empty one counts as missing
    if reply.exchanges:
        message["tool_calls"] = [_call(call, avoid) for call in reply.exchanges]
        if Feature.UNSIGNED_CALLS in avoid:
            message["tool_calls"][0].setdefault("extra_content", _NO_SIGNATURE)
    return message


def _call(call: Exchange, avoid: frozenset[str]) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": _call_id(call, avoid), "type": "function", "function": function} | call.private


def _call_id(call: Exchange, avoid: frozenset[str]) -> str:
    is_short = len(call.id) == SHORT_CALL_ID_CHARS and call.id.isalnum()
    if is_short or Feature.LONG_CALL_IDS not in avoid:
        return call.id
    return sha256(call.id.encode()).hexdigest()[:SHORT_CALL_ID_CHARS]


def _alternating(messages: Sequence[Json]) -> list[Json]:
    """For chat templates in which a user may speak only after the assistant has."""
    turns: list[Json] = []
    for message in messages:
        roles = turns and (turns[-1]["role"], message["role"])
        if roles == ("user", "user"):
            message = message | {"content": _joined(turns.pop()["content"], message["content"])}
        elif roles == ("tool", "user"):
            turns.append({"role": "assistant", "content": "I have the results."})
        turns.append(message)
    return turns


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return _parts(first) + _parts(second)
