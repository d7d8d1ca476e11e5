"""The `providers` group: profiles, and their keys."""

from typing import Any, Literal

from attrs import Attribute, field, frozen
from attrs.validators import deep_iterable, ge, le, max_len, optional

from owners.settings import rules
from owners.shapes import Json

PROFILES_MAX = 200
PRICES_MAX = 200
PRICE_USD_MAX = 10**6
TOKENS_MAX = 10**9
TIMEOUT_MS_MAX = 24 * 3600 * 1000

_tokens: Any = optional([ge(1), le(TOKENS_MAX)])
_timeout: Any = optional([ge(1), le(TIMEOUT_MS_MAX)])
_dollars: Any = [ge(0), le(PRICE_USD_MAX)]


def _base_url(_: object, __: "Attribute[Any]", url: str) -> None:
    if "?" in url or not rules.is_web_url(url):
        raise ValueError(
            "'endpoint' must be a URL such as https://host/v1, with no password, query or fragment"
        )


@frozen
class Price:
    """US dollars per million tokens. A cache price that is None is the `input` one."""

    input: float = field(validator=_dollars)
    output: float = field(validator=_dollars)
    cache_read: float | None = field(default=None, validator=optional(_dollars))
    cache_write: float | None = field(default=None, validator=optional(_dollars))


@frozen
class Profile:
    extension: Literal["openai", "anthropic"]
    model: str = field(validator=rules.name)
    endpoint: str | None = field(default=None, validator=optional(_base_url))
    protocol: Literal["chat_completions", "responses"] = "chat_completions"
    effort: str | None = field(default=None, validator=optional(max_len(100)))
    image_edge: int | None = field(default=None, validator=optional([ge(1), le(65536)]))
    account_id: str | None = field(default=None, validator=optional(rules.name))
    project: str | None = field(default=None, validator=optional(max_len(256)))
    location: str | None = field(default=None, validator=optional(max_len(256)))
    context_tokens: int | None = field(default=None, validator=_tokens)
    max_output_tokens: int | None = field(default=None, validator=_tokens)
    first_token_timeout_ms: int | None = field(default=None, validator=_timeout)
    idle_timeout_ms: int | None = field(default=None, validator=_timeout)
    prices: dict[str, Price] = field(
        factory=dict, validator=deep_iterable(rules.name, max_len(PRICES_MAX))
    )
    """By model ID."""


@frozen
class Providers:
    default_profile: str | None = None
    profiles: dict[str, Profile] = field(
        factory=dict, validator=deep_iterable(rules.name, max_len(PROFILES_MAX))
    )

    def __attrs_post_init__(self) -> None:
        if self.default_profile is not None and self.default_profile not in self.profiles:
            raise ValueError(
                f"'default_profile' is {self.default_profile!r}, which names no profile; "
                "set it to another, or to null"
            )


@frozen(repr=False)
class ProviderSecrets:
    api_key: str = field(validator=rules.header_safe)


def split_patch(patch: Json, existing: Providers) -> tuple[Json, Json]:
    """What of the patch is for the public file, and what for the secret one."""
    public: Json = {}
    secret: Json = {}
    for name, profile in patch.get("profiles", {}).items():
        public[name] = profile and {key: profile[key] for key in profile if key != "api_key"}
        # A new profile must not inherit the key of a namesake that was deleted by hand.
        if profile is None or "api_key" in profile or name not in existing.profiles:
            api_key = (profile or {}).get("api_key")
            secret[name] = api_key and {"api_key": api_key}
    return patch | {"profiles": public}, secret
