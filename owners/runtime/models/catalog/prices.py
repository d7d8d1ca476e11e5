"""Windows and prices from the data that ships in genai-prices, whose updater is never started.

Importing this module is slow and takes much memory, so it is done late, and on a thread.
"""

import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data import providers
from genai_prices.types import ClauseEquals, ClauseOr, MatchLogic, ModelInfo, TieredPrices

from owners.runtime.models.catalog.listing import GEMINI_PREFIX, Rates
from owners.runtime.models.catalog.rules import Published

LOOKUPS_KEPT_MAX = 1024


def look_up(endpoint: str, model: str, now_ms: int) -> Published | None:
    if (found := _find(endpoint, model.removeprefix(GEMINI_PREFIX))) is None:
        return None
    prices = found.get_prices(datetime.fromtimestamp(now_ms / 1000, UTC))
    columns = prices.input_mtok, prices.output_mtok, prices.cache_read_mtok, prices.cache_write_mtok
    starts = {t.start for price in columns if isinstance(price, TieredPrices) for t in price.tiers}
    tiers = {
        start: rates
        for start in sorted({0, *starts})
        if (rates := Rates.if_known(*(_beyond(start, price) for price in columns)))
    }
    return Published(found.context_window, tiers)


def _beyond(start: int, price: Decimal | TieredPrices | None) -> float | None:
    if isinstance(price, TieredPrices):
        price = next((t.price for t in reversed(price.tiers) if t.start <= start), price.base)
    return None if price is None else float(price)


@lru_cache(LOOKUPS_KEPT_MAX)
def _find(endpoint: str, model: str) -> ModelInfo | None:
    for provider in providers:
        if re.match(provider.api_pattern, endpoint):
            return provider.find_model(model, all_providers=providers)
    # An unknown host may be a gateway to the model's maker. But it may as well run something
    # called "gpt-4o-distilled-q4", which the makers' loose patterns would match.
    makers = (p for p in providers if p.model_match and p.model_match.is_match(model))
    models = (found for maker in makers for found in maker.models)
    return next((m for m in models if m.id == model or _names(m.match, model)), None)


def _names(match: MatchLogic, model: str) -> bool:
    if isinstance(match, ClauseOr):
        return any(_names(clause, model) for clause in match.or_)
    return isinstance(match, ClauseEquals) and match.equals == model
