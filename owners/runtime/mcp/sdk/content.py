"""A server's results, as text and images for a model."""

import base64
import json
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress

import mcp_types as types

from owners.runtime.mcp.offers import Trouble
from owners.tools.declaration import ToolResult

IMAGES_MAX = 4
PNG_CHUNKS_CHECKED_MAX = 64
PROMPT_CHARS_MAX = 256 * 1024

_PNG = b"\x89PNG\r\n\x1a\n"
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/jpg", "image/gif", "image/webp")

Part = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents


def of_call(result: types.CallToolResult) -> ToolResult:
    images: list[bytes] = []
    texts = [_text_of(part, images) for part in result.content]
    if result.structured_content is not None and not _is_told(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return ToolResult("error" if result.is_error else "ok", "\n".join(texts), images=tuple(images))


def of_resource(result: types.ReadResourceResult) -> ToolResult:
    images: list[bytes] = []
    text = "\n".join(_text_of(part, images) for part in result.contents)
    return ToolResult("ok", text, images=tuple(images))


def of_prompt(result: types.GetPromptResult) -> str:
    """One text, which names the speakers only if the user is not the only one."""
    is_dialogue = any(message.role != "user" for message in result.messages)
    text = "\n\n".join(
        (f"{message.role}: " if is_dialogue else "") + _text_of(message.content, None)
        for message in result.messages
    )
    if not text.strip() or len(text) > PROMPT_CHARS_MAX:
        raise Trouble(f"gave a prompt that is empty, or of over {PROMPT_CHARS_MAX} characters.")
    return text


def of_resource_list(
    resources: Iterable[types.Resource | types.ResourceTemplate], cursor: str | None
) -> ToolResult:
    lines = [_line_about(resource) for resource in resources]
    if cursor:
        lines.append(f"[there are more: list again with cursor={json.dumps(cursor)}]")
    return ToolResult("ok", "\n".join(lines) or "It lists no resources.")


def _line_about(resource: types.Resource | types.ResourceTemplate) -> str:
    uri = resource.uri if isinstance(resource, types.Resource) else resource.uri_template
    facts = (uri, resource.name, resource.mime_type, resource.description)
    return " | ".join(" ".join(fact.split()) for fact in facts if fact)


def _is_told(structured: object, texts: Sequence[str]) -> bool:
    """Most servers repeat it as text, but some give only a summary there."""
    if texts and isinstance(structured, dict) and len(structured) == 1:
        ((key, value),) = structured.items()
        if key == "result" or value in texts:  # How SDKs wrap a value that is not an object.
            return True
    for text in texts:
        with suppress(ValueError, RecursionError):
            if json.loads(text) == structured:
                return True
    return False


def _text_of(part: Part, images: list[bytes] | None) -> str:
    """An image goes into `images`, if there is such a list and it has room."""
    match part:
        case types.TextContent() | types.TextResourceContents():
            return part.text
        case types.EmbeddedResource():
            return f"[resource {part.resource.uri}]\n{_text_of(part.resource, images)}"
        case types.ResourceLink():
            return f"[link to a resource: {_line_about(part)}]"
        case types.BlobResourceContents():
            return _text_of_bytes(part.blob, part.mime_type or "data", images)
        case _:
            return _text_of_bytes(part.data, part.mime_type, images)


def _text_of_bytes(encoded: str, kind: str, images: list[bytes] | None) -> str:
    try:
        data = base64.b64decode(encoded + "==")
    except ValueError:
        return f"[{kind} that is not valid base64]"
    if kind.lower() in _IMAGE_TYPES:
        if images is not None and len(images) < IMAGES_MAX:
            images.append(_without_damaged_metadata(data))
            return f"[image {len(images)}]"
    elif b"\0" not in data and not kind.startswith("audio/"):
        with suppress(UnicodeDecodeError):
            return data.decode()
    return f"[{len(data)} bytes of {kind}, not shown]"


def _without_damaged_metadata(image: bytes) -> bytes:
    """Pillow refuses a PNG for one bad optional chunk. The reference server sends such a PNG."""
    if not image.startswith(_PNG):
        return image
    kept, start = [_PNG], len(_PNG)
    for _ in range(PNG_CHUNKS_CHECKED_MAX):
        end = start + 12 + int.from_bytes(image[start : start + 4])
        chunk, start = image[start:end], end
        is_optional = chunk[4:5].islower()
        if not is_optional or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
    return b"".join([*kept, image[start:]])
