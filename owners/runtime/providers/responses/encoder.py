"""A prompt as a Responses request."""

from collections.abc import Iterator, Sequence

from owners.runtime.providers import efforts
from owners.runtime.providers.features import Feature, may_hint
from owners.runtime.providers.projection import AssistantMessage, Speech, Thought, UserMessage
from owners.runtime.providers.prompt import Prompt
from owners.runtime.providers.target import Target
from owners.runtime.tools import Tool
from owners.shapes import Json
from store.images import Image

OUTPUT_TOKENS_MIN = 16


def encode(target: Target, prompt: Prompt, avoid: frozenset[str]) -> Json:
    request: Json = {"model": target.model, "stream": True, "store": False}
    if Feature.ENCRYPTED_CONTENT not in avoid:
        request["include"] = ["reasoning.encrypted_content"]
    if Feature.EFFORT not in avoid and (reasoning := _reasoning(target.effort, avoid)):
        request["reasoning"] = reasoning
    if prompt.output_tokens_max and Feature.OUTPUT_CAP not in avoid:
        request["max_output_tokens"] = max(prompt.output_tokens_max, OUTPUT_TOKENS_MIN)
    if prompt.tools:
        request["tools"] = [_tool(tool) for tool in prompt.tools]
    if prompt.system.strip():
        request["instructions"] = prompt.system
    return request | {"input": list(_items(prompt))}


def _reasoning(wanted: str | None, avoid: frozenset[str]) -> Json:
    effort = efforts.nearest(wanted, avoid)
    fields: Json = {"effort": effort} if effort else {}
    if effort != "none" and may_hint(Feature.REASONING_SUMMARY, avoid):
        fields["summary"] = "auto"
    return fields


def _tool(tool: Tool) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": False,  # the default would make every optional argument required
    }


def _items(prompt: Prompt) -> Iterator[Json]:
    for message in prompt.conversation:
        if isinstance(message, UserMessage):
            content = _content(message.text, message.images, prompt)
            yield {"type": "message", "role": "user", "content": content}
            continue
        yield from _reply(message)
        for call in message.exchanges:
            output = _content(call.result, call.images, prompt) if call.images else call.result
            yield {"type": "function_call_output", "call_id": call.id, "output": output}


def _content(text: str, images: Sequence[Image], prompt: Prompt) -> list[Json]:
    words = [{"type": "input_text", "text": text}] if text else []
    return words + [
        {"type": "input_image", "image_url": prompt.data_url(image), "detail": "auto"}
        for image in images
    ]


def _reply(reply: AssistantMessage) -> Iterator[Json]:
    # The server pairs reasoning with what follows it by their IDs, and refuses either half alone.
    follows_reasoning = False
    for part in reply.parts:
        if isinstance(part, Thought):
            follows_reasoning = True
            yield {"type": "reasoning"} | part.private
            continue
        item: Json
        if isinstance(part, Speech):
            content = [{"type": "output_text", "text": part.text, "annotations": []}]
            item = {"type": "message", "role": "assistant", "status": "completed"}
            item["content"] = content
        else:
            item = {"type": "function_call", "call_id": part.id, "name": part.name}
            item["arguments"] = part.arguments
        yield item | {k: v for k, v in part.private.items() if k != "id" or follows_reasoning}
