"""The wire protocols, behind one door."""

from collections.abc import Callable, Mapping

from attrs import evolve, frozen

from owners.runtime.providers import caching
from owners.runtime.providers.anthropic import decoder as anthropic_decoder
from owners.runtime.providers.anthropic import encoder as anthropic_encoder
from owners.runtime.providers.chat import decoder as chat_decoder
from owners.runtime.providers.chat import encoder as chat_encoder
from owners.runtime.providers.decoding import Decoder
from owners.runtime.providers.projection import answerable
from owners.runtime.providers.prompt import Prompt as Prompt
from owners.runtime.providers.responses import decoder as responses_decoder
from owners.runtime.providers.responses import encoder as responses_encoder
from owners.runtime.providers.target import Protocol, Target
from owners.shapes import Json


@frozen
class Codec:
    path: str
    encode: Callable[[Target, Prompt, frozenset[str]], Json]
    new_decoder: Callable[[], Decoder]


CODECS: Mapping[Protocol, Codec] = {
    "chat_completions": Codec("/chat/completions", chat_encoder.encode, chat_decoder.ChatDecoder),
    "responses": Codec("/responses", responses_encoder.encode, responses_decoder.ResponsesDecoder),
    "anthropic": Codec("/messages", anthropic_encoder.encode, anthropic_decoder.AnthropicDecoder),
}


def _answerable(prompt: Prompt) -> Prompt:
    return evolve(prompt, conversation=answerable(prompt.conversation))


def encode(target: Target, prompt: Prompt, avoid: frozenset[str] = frozenset()) -> Json:
    request = CODECS[target.protocol].encode(target, _answerable(prompt), avoid)
    return caching.fields(target, prompt, avoid) | request  # what grows stays last


def cache_marks(target: Target, prompt: Prompt, avoid: frozenset[str] = frozenset()) -> list[Json]:
    """Where the request asks for its prefix to be cached. Most models need no asking."""
    if target.protocol == "anthropic":
        return anthropic_encoder.cache_marks(_answerable(prompt), avoid)
    at_the_end = {"through": "input", "index": None, "ttl_seconds": caching.SECONDS}
    return [at_the_end] if caching.is_automatic(target, avoid) else []
