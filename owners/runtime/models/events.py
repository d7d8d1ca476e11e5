"""What a model says, whatever the protocol that carried it."""

from typing import Literal

from attrs import frozen

from owners.common.shapes import Json
from store.rows import Reason


@frozen
class TextDelta:
    """More of a block. It may be empty, to give hidden reasoning its place in the reply."""

    block: int
    kind: Literal["text", "thinking"]
    text: str


@frozen
class CallDelta:
    """More of a tool call. A blank `native_id` or `name` leaves the known one alone."""

    block: int
    native_id: str
    name: str
    arguments: str
    replaces: bool = False
    """These are the whole arguments, whatever came before."""


@frozen
class PrivateData:
    """What the provider wants back with a block, such as a signature. The last one stands."""

    block: int
    data: Json


@frozen
class Tokens:
    """The provider's count so far. The last one stands."""

    prompt: int | None
    """All of it, including what was read from the cache or written to it."""
    cached_prompt: int | None
    completion: int | None
    """All of it, including reasoning."""
    cache_write: int | None = None
    reasoning: int | None = None
    cost_usd: float | None = None


ModelEvent = TextDelta | CallDelta | PrivateData | Tokens


@frozen
class RateLimit:
    id: str
    label: str
    used_percent: float | None
    resets_in_seconds: float | None


@frozen
class Finished:
    """The reply is whole. `cut_short` says why, if the model did not end it itself."""

    cut_short: Reason | None = None
    http_status: int = 200
    limits: tuple[RateLimit, ...] = ()


@frozen
class Failure:
    reason: Reason
    retryable: bool = False
    retry_after: float | None = None
    """Seconds, if the provider named a wait. It may be days."""
    http_status: int | None = None
    limits: tuple[RateLimit, ...] = ()
    overflow: bool = False
    """The request is too long for the model."""
    window_tokens: int | None = None
    """The model's context window, if the provider named it."""
    avoid: tuple[str, ...] = ()
    """The features of the request that may be what was refused, the likeliest first."""
    is_the_models: bool = False
    """The provider works, but could not read what its model wrote."""
    was_paid_for: bool = False
