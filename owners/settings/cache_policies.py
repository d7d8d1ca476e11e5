"""How long providers say that they keep a prompt in their cache."""

from fnmatch import fnmatchcase
from typing import Literal

from attrs import frozen

from owners.common.shapes import Json

CHECKED = "2026-12-25"
_ANTHROPIC = (
    "https://github.com/anthropics/skills/blob/0da71c3b54277f20e96146648444590eab1dc82c"
    "/skills/claude-api/shared/prompt-caching.md"
)
_OPENAI = "OpenAI's guide 'Prompt caching', in a copy that covers GPT-5.6"


@frozen
class Tier:
    seconds: int
    write: float
    """The price of writing to the cache, as a multiple of that of plain input."""


@frozen(kw_only=True)
class CachePolicy:
    id: str
    provider: str
    host: str
    models: tuple[str, ...] = ()
    """Shell patterns. With none, it is for every model."""
    policy: Literal["refresh", "fixed", "evict"]
    tiers: tuple[Tier, ...]
    """The first is what a request gets unless it asks."""
    read: float | None = None
    survival_seconds_max: int | None = None
    source: str
    note: str

    @property
    def ttl_seconds(self) -> int:
        return self.tiers[0].seconds


POLICIES = (
    CachePolicy(
        id="anthropic",
        provider="anthropic",
        host="api.anthropic.com",
        policy="refresh",
        tiers=(Tier(300, 1.25), Tier(3600, 2.0)),
        read=0.1,
        source=_ANTHROPIC,
        note="Counted from the start of the last request that wrote or read the entry. "
        "Some models' reads cost less.",
    ),
    CachePolicy(
        id="openai-breakpoints",
        provider="openai",
        host="api.openai.com",
        models=("gpt-5.[6-9]*", "gpt-[6-9]*"),
        policy="fixed",
        tiers=(Tier(1800, 1.25),),
        source=_OPENAI,
        note="From GPT-5.6 on, a prefix is kept for at least 30 minutes.",
    ),
    CachePolicy(
        id="openai",
        provider="openai",
        host="api.openai.com",
        policy="evict",
        tiers=(Tier(300, 1.0),),
        survival_seconds_max=24 * 3600,
        source=_OPENAI,
        note="In memory, a prefix outlasts 5 to 10 idle minutes, and an hour at most. "
        "Models with extended retention may keep it for a day.",
    ),
)


def first_match(host: str, model: str) -> CachePolicy | None:
    for policy in POLICIES:
        is_for_model = not policy.models or any(fnmatchcase(model, p) for p in policy.models)
        if policy.host == host.lower() and is_for_model:
            return policy
    return None


def priors() -> list[Json]:
    """The table as the `models` settings group shows it."""
    return [
        {"provider": p.provider, "model": model, "ttl_seconds": p.ttl_seconds, "source": p.source}
        for p in POLICIES
        for model in p.models or [None]
    ]
