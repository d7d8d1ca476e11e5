"""Everything that a model is to read, before any protocol has shaped it."""

from base64 import b64encode
from collections.abc import Mapping, Sequence

from attrs import field, frozen

from owners.runtime.providers.projection import Conversation
from owners.runtime.tools import Tool
from store.images import Image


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
