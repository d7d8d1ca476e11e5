"""Which source to believe about a model, when several speak."""

import hashlib
from collections.abc import Mapping
from urllib.parse import urlsplit

from attrs import Factory, frozen

from owners.runtime.models.catalog.listing import ID_CHARS_MAX, Listed, Listing, Rates
from owners.runtime.models.target import Target
from owners.settings import cache_policies
from owners.settings.cache_policies import CachePolicy
from owners.settings.groups import Snapshot
from owners.settings.providers import Price

GPT_INPUT_LIMITS = {400_000: 272_000}
"""By the window that is advertised, the rest of which is kept for output. No list says so."""


@frozen
class Published:
    """What the price list says."""

    context_tokens: int | None = None
    tiers: Mapping[int, Rates] = Factory(dict)
    """The rates of a whole request whose prompt has more tokens than the key. Keys ascend."""


@frozen(kw_only=True)
class Model:
    """All that is known of one model at one endpoint."""

    id: str
    label: str
    cap_key: str
    raised: bool
    ordinary_tokens: int | None
    effective_tokens: int | None
    context_tokens_max: int | None
    output_tokens_max: int | None
    modalities: tuple[str, ...]
    efforts: tuple[str, ...]
    tiers: Mapping[int, Rates]
    cache_policy: CachePolicy | None
    source: str
    """Of the effective window; failing that, of the name."""
    observed_at: int | None


def cap_key(target: Target) -> str:
    key = f"{urlsplit(target.endpoint).netloc}/{target.model}"
    return key if len(key) <= ID_CHARS_MAX else hashlib.sha256(key.encode()).hexdigest()


def may_be_published(target: Target, listed: Listed | None) -> bool:
    """Weights on the user's own server have no price, whatever they are called."""
    return not (listed and listed.is_self_hosted and target.endpoint.startswith("http:"))


def price_tiers(
    own: Price | None, listed: Listed | None, published: Published
) -> Mapping[int, Rates]:
    if own:
        return {0: Rates(own.input, own.output, own.cache_read, own.cache_write)}
    return published.tiers or ({0: listed.rates} if listed and listed.rates else {})


def rates_for(tiers: Mapping[int, Rates], prompt_tokens: int) -> Rates | None:
    return tiers.get(max((start for start in tiers if start < prompt_tokens), default=0))


def describe(
    target: Target, settings: Snapshot, listing: Listing, published: Published, learned: int | None
) -> Model:
    found = listing.find(target.model)
    listed = found or Listed(target.model)
    profile = settings.groups.providers.profiles.get(target.profile)
    raised = settings.groups.models.raised_caps.get(cap_key(target), False)

    maximum = listed.context_tokens_max or published.context_tokens or listed.loaded_tokens
    if maximum and "gpt" in target.model.lower():
        maximum = GPT_INPUT_LIMITS.get(maximum, maximum)
    if listed.loaded_tokens or listed.is_self_hosted:
        ordinary = listed.loaded_tokens
    else:
        ordinary = maximum and min([maximum, *filter(None, published.tiers)])
    advertiser = "endpoint" if listed.context_tokens_max else "genai-prices"
    windows = {  # the first that is known stands
        "overflow": learned,
        "profile": profile.context_tokens if profile else None,
        "loaded": listed.loaded_tokens,
        advertiser: maximum if raised else ordinary,
    }
    source = next((name for name in windows if windows[name]), None)

    host = urlsplit(target.endpoint).hostname or ""
    return Model(
        id=target.model,
        label=listed.label or target.model,
        cap_key=cap_key(target),
        raised=raised,
        ordinary_tokens=ordinary,
        effective_tokens=windows[source] if source else None,
        context_tokens_max=maximum,
        output_tokens_max=(profile.max_output_tokens if profile else None)
        or listed.output_tokens_max,
        modalities=listed.modalities,
        efforts=listed.efforts,
        tiers=price_tiers(profile.prices.get(target.model) if profile else None, listed, published),
        cache_policy=cache_policies.first_match(host, target.model),
        source=source or ("endpoint" if found else "manual"),
        observed_at=listing.observed_at if found else None,
    )
