"""What a provider's error means, and whether and when to try again.

Statuses and error codes decide. Words are read only where servers give nothing else: a prompt that
is too long, and an account that is spent, often come as a plain 400.

Providers have many ways to say how long to wait. Whatever takes the Unix time as `now` gives
seconds from then.
"""

import json
import math
import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from attrs import asdict, evolve, frozen

from owners.common.shapes import Json
from owners.common.text import mend
from owners.runtime.models import features
from owners.runtime.models.events import Failure, RateLimit
from store.rows import Reason

ATTEMPTS_MAX = 6
FIRST_RETRY_SECONDS = 1.0
RETRY_WAIT_SECONDS_MAX = 120.0
MESSAGE_CHARS_MAX = 4000
WAIT_SECONDS_MAX = 366 * 86400.0
LIMITS_MAX = 16
UNIX_SECONDS_MIN = 1e9  # a larger number is a moment, not a length of time
UNIX_MILLISECONDS_MIN = 1e12

_ADVICE = {
    "provider_unauthorized": "Check the profile's API key.",
    "provider_model_not_found": "Check the profile's endpoint and model.",
    "provider_redirected": "Set the profile's endpoint to where the server really is.",
    "provider_usage_limit": "The account has reached a usage or billing limit.",
    "provider_overflow": "The conversation is too long for the model.",
}
_STATUS_OF_CODE = {
    "invalid_api_key": 401,
    "authentication_error": 401,
    "permission_error": 403,
    "model_not_found": 404,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "resource_exhausted": 429,
    "slow_down": 429,
    "too_many_requests": 429,
}
_REFUSED_CODE = "invalid|bad_?request|image|policy|content_filter|data_residency"
_SPENT_CODES = {
    "insufficient_quota",
    "usage_limit_reached",
    "usage_not_included",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "exceeded_current_quota_error",
    "credit_balance_exhausted",
    "organization_usage_limit_exceeded",
    "linked_organization_billing_unavailable",
}
_SPENT_CODE_ENDINGS = ("spend_limit_exceeded", "spend_limit_reached")
# Groq reads the model's reply itself, and answers 400 if it cannot. The request was sound.
_BAD_REPLY_CODES = {"tool_use_failed", "output_parse_failed"}
# These patterns are compiled when first used, since that is slow and most daemons never need to.
_SPENT_WORDS = (
    r"credit balance is too low|reached your.{0,40}usage limit|insufficient (balance|credits)"
)
_OVERFLOW_CODES = {
    "context_length_exceeded",
    "context_window_exceeded",
    "exceed_context_size_error",
    "model_context_window_exceeded",
}
_OVERFLOW_WORDS = (
    r"(prompt|input) (is )?too long|maximum (context|prompt|model) length|exceeded model token"
    r"|(exceed|(long|great|larg)er than).{0,60}context (size|length|window|limit)"
    r"|context (size|length|window).{0,30}exceed|input token count.{0,30}exceeds"
    r"|reduce the length of the (messages|prompt)|context length of only|range of input length"
    r"|max_new_tokens` must be <=|token count of \d+ exceeds"
)
_NEVER_FITS_WORDS = r"request too large for .{0,200}tokens per min"
_WINDOW_WORDS = [
    pattern.replace("N", r"(\d[\d,]{2,10})")
    for pattern in (
        r"> N maximum",
        r"context limit: \d+ \+ \d+ > N",
        r"(?:context (?:size|length|window)|(?:prompt|model) length)(?: is| of)?(?: only)? \(?N",
        r"N maximum context length",
        r"(?:tokens allowed \(|token limit: |limit of |must be <= |length should be \[1, )N",
    )
]
_CAP_WORDS = [
    pattern.replace("N", r"(?P<most>\d{1,9})")
    for pattern in (
        r"can only afford N",
        r"output tokens per min.{0,20}limit N",
        r"tokens per min.{0,20}limit N, requested ~?(?P<requested>\d{1,9})",
    )
]
_MODELS_CAP_WORDS = [
    pattern.replace("N", r"(?P<most>[1-9]\d{0,8})")
    for pattern in (
        r"max_tokens: \d+ > N",
        r"at most N completion tokens",
        r"max_\w*tokens\W* (must be less than or equal to \W?|is \[1, )N",
    )
]
_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = (
    r"(\d{1,12}(?:\.\d{1,12})?) ?"
    r"(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)(?![a-z])"
)
_SPANS = rf"(?:{_SPAN}(?:,? (?:and )?)?)+"
_SAID_SPAN = re.compile(rf"(?:again|retry|resets?|wait)\D{{0,20}}?({_SPANS})", re.IGNORECASE)
_SAID_MOMENT = re.compile(
    r"(?:again|retry|reset|regain|until)\D{0,40}(\d{4}-\d\d-\d\d)"
    r"(?:(?:T| at | )(\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?([+-]\d\d:?\d\d)?)?",
    re.IGNORECASE,
)
_NAME = r"(?P<name>[a-z0-9_-]{1,40}?)"
_HEADERS = [
    re.compile(rf"(?:x-)?ratelimit-(?P<fact>limit|remaining|reset)(?:-{_NAME})?"),
    re.compile(rf"anthropic-ratelimit-{_NAME}-(?P<fact>limit|remaining|reset)"),
]
_WAIT_KEYS = ("retryDelay", "retry_after", "resets_in_seconds", "resets_at", "reset_at")


@frozen(kw_only=True)
class CapRefused(Failure):
    """A failure that a lower cap on the reply may mend. If none does, it stands as it is."""

    tokens_max: int
    requested_with_prompt: int | None
    """Set if the prompt counts against `tokens_max` too."""
    is_models_own: bool
    """Or else it is the account's, and changes from one request to the next."""


@frozen
class _Error:
    fields: Json
    message: str
    codes: frozenset[str]

    @property
    def words(self) -> str:
        return f"{self.message} '{self.fields.get('param') or ''}' {' '.join(sorted(self.codes))}"

    def says(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.message, re.IGNORECASE)


def _loads(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _read(document: object) -> _Error:
    if isinstance(document, list) and document:  # Google's
        document = document[0]
    outer = document if isinstance(document, dict) else {"message": document}
    inner = outer.get("error") or {}
    fields = outer | (inner if isinstance(inner, dict) else {})
    metadata = fields.get("metadata")
    said = [
        None if isinstance(inner, dict) else inner,
        fields.get("message") or fields.get("detail"),
        metadata.get("raw") if isinstance(metadata, dict) else None,  # from behind a gateway
    ]
    message = " ".join(str(words) for words in said if words)
    codes = [fields.get(key) for key in ("code", "type", "status")]
    codes += [metadata.get("reason")] if isinstance(metadata, dict) else []
    for place in _details(fields):
        codes += [place.get("error_code"), place.get("reason")]  # Anthropic's, and Google's
    return _Error(
        fields,
        # Cut last: half of a quoted key would no longer be known for one, and must not be shown.
        " ".join(mend(message).split())[:MESSAGE_CHARS_MAX] or "no message",
        frozenset(code.lower() for code in codes if isinstance(code, str)),
    )


def _implied_status(error: _Error) -> int:
    """The status that an error inside a 200 would have had by itself."""
    for key in ("code", "status", "status_code"):
        if re.fullmatch("[45][0-9][0-9]", value := str(error.fields.get(key))):
            return int(value)
    if statuses := [_STATUS_OF_CODE[code] for code in error.codes if code in _STATUS_OF_CODE]:
        return min(statuses)
    return 400 if any(re.search(_REFUSED_CODE, code) for code in error.codes) else 502


def _window_tokens(error: _Error) -> int | None:
    if type(window := error.fields.get("n_ctx")) is int and 0 < window < 2**31:
        return window
    matches = map(error.says, _WINDOW_WORDS)
    return next((int(match[1].replace(",", "")) or None for match in matches if match), None)


def _with_named_cap(failure: Failure, error: _Error) -> Failure:
    if failure.reason.code == "provider_rate_limited":  # the request will fit after a wait
        return failure
    is_models_own = failure.reason.code == "provider_error"
    for match in filter(None, map(error.says, _MODELS_CAP_WORDS if is_models_own else _CAP_WORDS)):
        requested = match.groupdict().get("requested")
        return CapRefused(
            **asdict(failure, recurse=False),
            tokens_max=int(match["most"]),
            requested_with_prompt=int(requested) if requested else None,
            is_models_own=is_models_own,
        )
    return failure


def _cause(status: int, error: _Error) -> str:
    if error.codes & _BAD_REPLY_CODES:  # whose words may quote the model's
        return "provider_error"
    if "in_flight_budget_exhausted" in error.codes:  # OpenRouter's 402, until other requests end
        return "provider_rate_limited"
    if error.codes & _OVERFLOW_CODES or error.says(_NEVER_FITS_WORDS):
        return "provider_overflow"
    is_spent = any(c in _SPENT_CODES or c.endswith(_SPENT_CODE_ENDINGS) for c in error.codes)
    if status == 402 or is_spent or error.says(_SPENT_WORDS):
        return "provider_usage_limit"
    if status == 429:
        return "provider_rate_limited"
    if error.says(_OVERFLOW_WORDS):
        return "provider_overflow"
    if status == 403 and "input was flagged" in error.message:  # OpenRouter's moderation
        return "provider_error"
    if status in (401, 403) or error.codes & {"invalid_api_key", "api_key_invalid"}:
        return "provider_unauthorized"
    # A 404 is also the answer to a reasoning item that the server has lost, or to an image for
    # which a gateway has no route.
    is_about_content = re.search(r"\bitem with id|image input", error.message, re.I)
    if "model_not_found" in error.codes or (status == 404 and not is_about_content):
        return "provider_model_not_found"
    return "provider_redirected" if 300 <= status < 400 else "provider_error"


def _judge(
    opening: str, status: int, error: _Error, wait: float | None, code: str | None = None
) -> Failure:
    code = code or _cause(status, error)
    if code == "provider_rate_limited" and wait is not None and wait > RETRY_WAIT_SECONDS_MAX:
        code = "provider_usage_limit"
    detail = " ".join(filter(None, [opening, _ADVICE.get(code), f"It said: {error.message}"]))
    reason = Reason(code, detail)
    match code:
        case "provider_overflow":
            return Failure(reason, overflow=True, window_tokens=_window_tokens(error))
        case "provider_usage_limit":
            return Failure(reason, wait is not None, wait)
        case "provider_rate_limited":
            return Failure(reason, True, wait)
        case "provider_error" if error.codes & _BAD_REPLY_CODES:
            return Failure(reason, True, is_the_models=True)
        case "provider_error":
            transient = status in (408, 409, 425) or (status >= 500 and status not in (501, 505))
            refused = status in (400, 404, 413, 415, 422, 500)
            avoid = features.suspects(status, error.words) if refused else ()
            return Failure(reason, transient, wait if transient else None, avoid=avoid)
    return Failure(reason)


def from_response(
    status: int, headers: Mapping[str, str], body: bytes, *, sent_images: bool = True
) -> Failure:
    """`headers` must find its names in lower case."""
    error, now = _read(_loads(body.decode(errors="replace"))), time.time()
    limits = rate_limits(headers, now)
    wait = _named_wait(headers, error.fields, error.message, now)
    # Those headers are about the rate. Their reset brings no money back.
    if wait is None and _cause(status, error) == "provider_rate_limited":
        wait = _wait_for_reset(limits)
    # Too many bytes, and no image to drop: only a shorter conversation will do.
    code = "provider_overflow" if status == 413 and not sent_images else None
    failure = _judge(f"The provider answered {status}.", status, error, wait, code)
    if not error.codes & _BAD_REPLY_CODES:
        failure = _as_advised(failure, headers.get("x-should-retry"), wait)
    return _with_named_cap(evolve(failure, http_status=status, limits=limits), error)


def _as_advised(failure: Failure, should_retry: str | None, wait: float | None) -> Failure:
    """The server's word overrules its status. An overflow or a usage limit has its own remedy."""
    has_remedy = failure.overflow or failure.reason.code == "provider_usage_limit"
    if has_remedy or should_retry not in ("true", "false"):
        return failure
    retryable = should_retry == "true"
    return evolve(failure, retryable=retryable, retry_after=wait if retryable else None)


def from_stream(document: object) -> Failure:
    """An error that came after the 200."""
    error = _read(document)
    wait = _named_wait({}, error.fields, error.message, time.time())
    failure = _judge("The provider failed in mid-answer.", _implied_status(error), error, wait)
    return _with_named_cap(failure, error)


def retry_delay(failure: Failure, attempts_made: int) -> float | None:
    """Seconds to wait before the next attempt, or None to give up."""
    if not failure.retryable or attempts_made >= ATTEMPTS_MAX:
        return None
    if failure.retry_after:  # a wait of zero would spend every attempt at once
        return failure.retry_after if failure.retry_after <= RETRY_WAIT_SECONDS_MAX else None
    return FIRST_RETRY_SECONDS * 2.0 ** (attempts_made - 1) * random.uniform(0.5, 1)


def _number(value: object) -> float | None:
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return number if math.isfinite(number := float(value)) else None
    return None


def _unbounded_seconds(value: object, now: float) -> float | None:
    if (number := _number(value)) is not None:
        if number >= UNIX_MILLISECONDS_MIN:
            number /= 1000
        return number - now if number >= UNIX_SECONDS_MIN else number
    if not isinstance(value, str):
        return None
    if re.fullmatch(_SPANS, spans := value.strip().lower()):
        return sum(float(n) * _unit_seconds(unit) for n, unit in re.findall(_SPAN, spans))
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(value.strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
    return None


def _unit_seconds(unit: str) -> float:
    return _UNIT_SECONDS.get(unit[:3]) or _UNIT_SECONDS[unit[0]]


def _seconds_until(value: object, now: float) -> float | None:
    """Reads seconds, "6m0s", a Unix time, or a date in ISO's form or HTTP's."""
    seconds = _unbounded_seconds(value, now)
    return None if seconds is None else min(max(seconds, 0.0), WAIT_SECONDS_MAX)


def rate_limits(headers: Mapping[str, str], now: float) -> tuple[RateLimit, ...]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for header, value in headers.items():
        for pattern in _HEADERS:
            if match := pattern.fullmatch(header.lower()):
                found[match["name"] or "requests"][match["fact"]] = value
    limits = [
        RateLimit(
            name,
            re.sub("[-_]", " ", name).capitalize(),
            _used_percent(_number(facts.get("limit")), _number(facts.get("remaining"))),
            _seconds_until(facts.get("reset"), now),
        )
        for name, facts in sorted(found.items())
    ]
    return tuple(limits[:LIMITS_MAX])


def _used_percent(limit: float | None, remaining: float | None) -> float | None:
    if remaining == 0:
        return 100.0
    if limit is None or remaining is None or limit <= 0 or remaining < 0:
        return None
    return max(100 * (1 - remaining / limit), 0.0)


def _details(error: Json) -> list[Json]:
    """Google gives an error a list of details, and Anthropic gives it one."""
    found = error.get("details")
    places = found if isinstance(found, list) else [found]
    return [place for place in places if isinstance(place, dict)]


def _named_wait(headers: Mapping[str, str], error: Json, message: str, now: float) -> float | None:
    """The wait that an error asks for, from the most exact source that has one."""
    waits = (_seconds_until(value, now) for value in _stated_waits(headers, error, message))
    return next((wait for wait in waits if wait is not None), None)


def _stated_waits(headers: Mapping[str, str], error: Json, message: str) -> Iterator[object]:
    if (milliseconds := _number(headers.get("retry-after-ms"))) is not None:
        yield milliseconds / 1000
    yield headers.get("retry-after")
    for place in [error, *_details(error)]:
        yield from map(place.get, _WAIT_KEYS)
    if span := _SAID_SPAN.search(message):
        yield span[1].removesuffix("and ").rstrip(", ")
    if moment := _SAID_MOMENT.search(message):
        yield f"{moment[1]}T{moment[2] or '00:00'}{moment[3] or ''}"


def _wait_for_reset(limits: tuple[RateLimit, ...]) -> float | None:
    """Until every limit that may be spent has been reset."""
    spent = [limit for limit in limits if limit.used_percent == 100] or [
        limit for limit in limits if limit.used_percent is None
    ]
    return max(filter(None, (limit.resets_in_seconds for limit in spent)), default=None)
