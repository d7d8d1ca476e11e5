"""The wire protocols, behind one door."""

from collections.abc import Callable, Mapping

from attrs import evolve, frozen

from owners.common.shapes import Json
from owners.runtime.models import anthropic as anthropic_decoder
from owners.runtime.models import anthropic as anthropic_encoder
from owners.runtime.models import chat as chat_decoder
from owners.runtime.models import chat as chat_encoder
from owners.runtime.models import responses as responses_decoder
from owners.runtime.models import responses as responses_encoder
from owners.runtime.models.decoding import Decoder
from owners.runtime.models.projection import answerable
from owners.runtime.models.prompt import SECONDS, fields, is_automatic
from owners.runtime.models.prompt import Prompt as Prompt
from owners.runtime.models.target import Protocol, Target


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
    return fields(target, prompt, avoid) | request  # what grows stays last


def cache_marks(target: Target, prompt: Prompt, avoid: frozenset[str] = frozenset()) -> list[Json]:
    """Where the request asks for its prefix to be cached. Most models need no asking."""
    if target.protocol == "anthropic":
        return anthropic_encoder.cache_marks(_answerable(prompt), avoid)
    at_the_end = {"through": "input", "index": None, "ttl_seconds": SECONDS}
    return [at_the_end] if is_automatic(target, avoid) else []
