"""Everything that a model is to read, before any protocol has shaped it."""

from base64 import b64encode
from collections.abc import Mapping, Sequence

from attrs import field, frozen

from owners.common.shapes import Json
from owners.runtime.models.features import Feature, may_hint
from owners.runtime.models.projection import Conversation
from owners.runtime.models.target import Target
from owners.tools.declaration import Tool
from store.tables.images import Image


@frozen(kw_only=True)
class Prompt:
    system: str
    conversation: Conversation
    pictures: Mapping[str, bytes] = field(factory=dict, repr=False)
    """The bytes of each image in the conversation, by its ID."""
    tools: Sequence[Tool] = ()
    output_tokens_max: int | None = None
    cache_key: str | None = None
    """The same for all the prompts that begin alike."""

    def base64(self, image: Image) -> str:
        return b64encode(self.pictures[image.id]).decode()

    def data_url(self, image: Image) -> str:
        return f"data:{image.mime_type};base64,{self.base64(image)}"


# The fields beside a prompt that help a provider to find its prefix in the cache.


SECONDS = 300


def is_automatic(target: Target, avoid: frozenset[str]) -> bool:
    """Whether to ask a gateway for one mark, which it keeps at the prompt's end.

    Claude caches nothing unasked. This goes by the model's name, since no refusal would tell us,
    and OpenRouter may route such a request only to hosts that take the mark.
    """
    is_relayed = target.protocol != "anthropic" and "claude" in target.model.lower()
    return is_relayed and may_hint(Feature.CACHE_MARKS, avoid)


def fields(target: Target, prompt: Prompt, avoid: frozenset[str]) -> Json:
    found: Json = {}
    if is_automatic(target, avoid):
        found["cache_control"] = {"type": "ephemeral"}
    if key := prompt.cache_key:
        if target.protocol != "anthropic" and may_hint(Feature.CACHE_KEY, avoid):
            found["prompt_cache_key"] = key
        # A gateway's name for Claude. Each of the hosts behind it has a cache of its own.
        if "anthropic/" in target.model and may_hint(Feature.SESSION_ID, avoid):
            found["session_id"] = key
    return found
