"""What servers say of their models and prices. Nothing here trusts a body, or raises over one."""

import re
from collections.abc import Mapping
from contextlib import suppress

from attrs import Factory, evolve, frozen

from owners.runtime.models.decoding import at
from owners.runtime.models.events import Tokens
from owners.settings.providers import TOKENS_MAX

ID_CHARS_MAX = 512
LABEL_CHARS_MAX = 256
WORD_CHARS_MAX = 100
WORDS_MAX = 32
USD_PER_TOKEN_MAX = 1.0

LLAMA_CPP, LM_STUDIO, OLLAMA = "llamacpp", "organization_owner", "library"
"""What each gives as `owned_by`."""
_SELF_HOSTED = {LLAMA_CPP, LM_STUDIO, OLLAMA, "vllm", "sglang"}
GEMINI_PREFIX = "models/"
"""Google lists its models with this, and takes their names with or without."""
_EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")


@frozen
class Rates:
    """US dollars per million tokens. A cache rate that is None is the `input` one."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None

    @classmethod
    def if_known(
        cls, input: float | None, output: float | None, *cache: float | None
    ) -> "Rates | None":
        return None if input is None or output is None else cls(input, output, *cache)

    def cost_usd(self, tokens: Tokens) -> float | None:
        if tokens.prompt is None and tokens.completion is None:
            return None
        cached, written = tokens.cached_prompt or 0, tokens.cache_write or 0
        fresh = max((tokens.prompt or 0) - cached - written, 0)
        return (
            fresh * self.input
            + cached * (self.input if self.cached_input is None else self.cached_input)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + (tokens.completion or 0) * self.output  # reasoning is part of it
        ) / 1e6


@frozen
class Listed:
    """One model, as its endpoint describes it."""

    id: str
    label: str | None = None
    aliases: tuple[str, ...] = ()
    owner: str | None = None
    status: str | None = None
    """Only a llama.cpp router gives one."""
    loaded_tokens: int | None = None
    context_tokens_max: int | None = None
    output_tokens_max: int | None = None
    modalities: tuple[str, ...] = ()
    efforts: tuple[str, ...] = ()
    rates: Rates | None = None

    @property
    def is_self_hosted(self) -> bool:
        """Then its window is whatever it was loaded with, however long it was trained to be."""
        return self.owner in _SELF_HOSTED


@frozen
class Listing:
    models: Mapping[str, Listed] = Factory(dict)
    observed_at: int | None = None
    failure: str | None = None
    """Why the latest attempt failed. The rest is then from an earlier one."""

    def find(self, name: str) -> Listed | None:
        for spelling in (name, f"{name}:latest", GEMINI_PREFIX + name):
            if found := self.models.get(spelling):
                return found
        for model in self.models.values():
            is_dated = model.id.startswith(name) and re.fullmatch(r"-\d{8}", model.id[len(name) :])
            answers_to_any_name = model.owner == LLAMA_CPP and model.status is None
            if name in model.aliases or is_dated or (answers_to_any_name and len(self.models) == 1):
                return model
        return None


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _text(value: object, chars_max: int) -> str | None:
    fits = isinstance(value, str) and 0 < len(value) <= chars_max and value.isprintable()
    return str(value) if fits else None


def _words(value: object, chars_max: int) -> tuple[str, ...]:
    return tuple(word for item in _items(value)[:WORDS_MAX] if (word := _text(item, chars_max)))


def _tokens(row: object, *paths: str) -> int | None:
    """The first of these fields that holds a plausible count."""
    values = (at(row, path) for path in paths)
    return next((n for n in values if type(n) is int and 0 < n <= TOKENS_MAX), None)


def _seeing(sees: object) -> tuple[str, ...]:
    if not isinstance(sees, bool):
        return ()
    return ("text", "image") if sees else ("text",)


def _per_million(row: object, name: str) -> float | None:
    # OpenRouter's prices are strings, per token. Those who send numbers mean other units.
    if isinstance(price := at(row, f"pricing.{name}"), str):
        with suppress(ValueError):
            if 0 <= float(price) <= USD_PER_TOKEN_MAX:
                return round(float(price) * 1e6, 9)
    return None


def _rates(row: object) -> Rates | None:
    names = "prompt", "completion", "input_cache_read", "input_cache_write"
    return Rates.if_known(*(_per_million(row, name) for name in names))


def _model(row: object) -> Listed | None:
    if (name := _text(at(row, "id"), ID_CHARS_MAX)) is None:
        return None
    return Listed(
        name,
        label=_text(at(row, "display_name") or at(row, "name"), LABEL_CHARS_MAX),
        aliases=_words(at(row, "aliases"), ID_CHARS_MAX),
        owner=_text(at(row, "owned_by"), WORD_CHARS_MAX),
        status=_text(at(row, "status.value"), WORD_CHARS_MAX),
        loaded_tokens=_tokens(row, "meta.n_ctx", "max_model_len", "loaded_context_length"),
        context_tokens_max=_tokens(
            row,
            "max_input_tokens",
            "context_length",
            "context_window",
            "max_context_length",
            "meta.n_ctx_train",
        ),
        output_tokens_max=_tokens(
            row,
            "top_provider.max_completion_tokens",
            "max_completion_tokens",
            "max_output_tokens",
            # Anthropic's name for it. Alone, it may as well mean the whole window.
            *(["max_tokens"] if at(row, "max_input_tokens") else []),
        ),
        modalities=_words(at(row, "architecture.input_modalities"), WORD_CHARS_MAX)
        or _seeing(at(row, "capabilities.image_input.supported"))
        or _seeing(at(row, "capabilities.vision")),
        efforts=tuple(e for e in _EFFORTS if at(row, f"capabilities.effort.{e}.supported") is True),
        rates=_rates(row),
    )


def read_page(body: object) -> list[Listed] | None:
    """None if the body is no list of models."""
    rows = body if isinstance(body, list) else at(body, "data")
    if rows is None and at(body, "object") == "list":  # Ollama, with nothing pulled
        return []
    return [model for row in rows if (model := _model(row))] if isinstance(rows, list) else None


def next_page_after(body: object) -> str | None:
    return _text(at(body, "last_id"), ID_CHARS_MAX) if at(body, "has_more") is True else None


def with_props(model: Listed, props: object) -> Listed:
    """Add llama.cpp's /props, whose size is that of one slot: what a request really gets."""
    loaded = _tokens(props, "default_generation_settings.n_ctx")
    return evolve(
        model,
        loaded_tokens=loaded or model.loaded_tokens,
        modalities=_seeing(at(props, "modalities.vision")) or model.modalities,
    )


def rows_by(key: str, rows: object) -> dict[str, object]:
    return {name: row for row in _items(rows) if (name := _text(at(row, key), ID_CHARS_MAX))}


def with_process(model: Listed, row: object) -> Listed:
    """Add its row, if it has one, of Ollama's /api/ps."""
    return evolve(model, owner=OLLAMA, loaded_tokens=_tokens(row, "context_length"))


def with_details(model: Listed, row: object) -> Listed:
    """Add its row, if it has one, of LM Studio's /api/v0/models."""
    kind = at(row, "type")
    return evolve(
        model,
        loaded_tokens=_tokens(row, "loaded_context_length"),
        context_tokens_max=_tokens(row, "max_context_length"),
        modalities=_seeing(kind == "vlm") if kind in ("llm", "vlm") else (),
    )
