"""The fields beside a prompt that help a provider to find its prefix in the cache."""

from owners.runtime.providers.features import Feature, may_hint
from owners.runtime.providers.prompt import Prompt
from owners.runtime.providers.target import Target
from owners.shapes import Json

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
