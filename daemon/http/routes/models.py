"""/models"""

import attrs

from daemon.http.call import Call, Daemon, Reply, Tokens, paging
from owners.common.identity import timestamp
from owners.common.pages import page
from owners.common.refusal import invalid
from owners.common.shapes import Json
from owners.runtime.models.catalog.listing import LABEL_CHARS_MAX
from owners.runtime.models.catalog.rules import Model
from owners.settings import cache_policies
from owners.settings.cache_policies import CachePolicy


def _model_view(model: Model, image_edge: int | None) -> Json:
    cache = model.cache_policy
    return {
        "id": model.id,
        "label": model.label[:LABEL_CHARS_MAX],
        "efforts": [{"id": effort, "label": effort} for effort in model.efforts],
        "default_context_tokens": model.ordinary_tokens,
        "effective_context_tokens": model.effective_tokens,
        "max_context_tokens": model.context_tokens_max,
        "max_output_tokens": model.output_tokens_max,
        "input_modalities": model.modalities,
        "image_edge": image_edge,
        "raised": model.raised,
        "cap_key": model.cap_key,
        "cache_policy": {
            "ttl_seconds": cache.ttl_seconds if cache else None,
            "source": cache.source if cache else None,
        },
        "source": model.source,
        "observed_at": timestamp(model.observed_at),
        "prices": [
            {"above_prompt_tokens": start, **attrs.asdict(rates)}
            for start, rates in model.tiers.items()
        ]
        or None,
    }


def _policy_view(policy: CachePolicy) -> Json:
    longest = policy.survival_seconds_max
    return {
        "id": policy.id,
        "layer": "default",
        "match": {"extension": None, "host": [policy.host], "model": policy.models or None},
        "policy": policy.policy,
        "clock": "request",
        "tiers": [attrs.asdict(tier) for tier in policy.tiers],
        "read": policy.read,
        "survival": {"typical": policy.ttl_seconds, "max": longest} if longest else None,
        "evidence": "documented",
        "source": policy.source,
        "checked": cache_policies.CHECKED,
        "note": policy.note,
    }


def _cache_policies(call: Call, tokens: Tokens, start: int) -> Json:
    call.refuse("provider_profile", "provider", "endpoint", when="with view=cache-policy")
    policies = cache_policies.POLICIES
    found = page(
        policies[start:], call["limit"], _policy_view, lambda p: tokens.issue(policies.index(p) + 1)
    )
    matched = cache_policies.first_match(call["host"] or "", call["model"] or "")
    return {
        "entries": found["items"],
        "layers": [{"name": "default", "path": "built-in", "loaded": True, "error": None}],
        "matched": _policy_view(matched) if matched else None,
        "next": found["next"],
    }


def _source(call: Call) -> str | tuple[str, str | None]:
    call.refuse("extension", "host", when="unless view=cache-policy")
    if profile := call["provider_profile"]:
        call.refuse("provider", "endpoint", when="with provider_profile")
        return str(profile)
    if call["provider"] is None:
        raise invalid("Give provider_profile, or provider.")
    return call["provider"], call["endpoint"]


async def list_models(daemon: Daemon, call: Call) -> Reply:
    (tokens, after), limit = paging(daemon, call, "models"), call["limit"]
    if call["view"] == "cache-policy":
        return Reply(_cache_policies(call, tokens, after or 0))
    target, models = await daemon.models.page(_source(call), call["model"], after or "", limit + 1)
    return Reply(
        page(
            models,
            limit,
            lambda model: _model_view(model, target.image_edge),
            lambda model: tokens.issue(model.id),
        )
    )
