"""What the three decoders share: a response's bytes as frames, its ending, and its counts."""

import json
import re
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import jiter
from attrs import astuple, frozen

from owners.common.shapes import Json
from owners.common.text import mend
from owners.runtime.models.events import CallDelta, Failure, Finished, ModelEvent, Tokens
from owners.runtime.models.failures import from_stream
from store.rows import Reason

N = TypeVar("N", bound=float)

COST_USD_MAX = 10**6
TICKS_PER_USD = 10**10  # xAI's unit
COUNTER_MAX = 2**50  # so that a sum of a few is still exact in a client's JSON
# What a decoder holds back is out of its listener's sight, so it needs limits of its own.
BLOCKS_MAX = 1000
QUIET_CHARS_MAX = 64 * 2**20
FRAME_BYTES_MAX = 8 * 2**20

DONE = "[DONE]"
OUTPUT_LIMIT = Reason("output_limit", "The model reached its output limit in mid-answer.")
REFUSED = "content_filtered"
_REFUSAL = (
    "The model refused, or the provider's filter stopped its reply. "
    "Rephrase the request, fork the session from before it, or use another model."
)
_OUT_OF_ROOM = Failure(
    Reason("provider_overflow", "The conversation left the model no room to finish its reply."),
    overflow=True,
)

# Stop reasons, as the providers word them. Gateways pass on those of any other.
_AT_OUTPUT_LIMIT = {"length", "max_tokens", "max_output_tokens", "continuation"}
_AT_WINDOWS_END = {"model_context_window_exceeded", "model_length"}
_REFUSING = (
    "content_filter|refus|safety|sensitive|guardrail|toxic|prohibited|blocklist|recitation"
    "|^(spii|language|escalation|model_armor|pup_limited_disabled)$"
)
_FAILED = {
    "error",
    "abort",
    "network_error",
    "server_timeout",
    "insufficient_system_resource",
    "function_call_filter",
    "malformed_function_call",
    "malformed_response",
    "unexpected_tool_call",
    "too_many_tool_calls",
    "schema_enforcement_failed",
}
_KEEP_ALIVES = {"ping", "keepalive", "keep-alive", "heartbeat", "null"}
_UNREADABLE = Reason(
    "provider_protocol",
    "The provider sent a frame that we cannot read. Check the profile's endpoint and protocol.",
)
TOO_LARGE = Failure(Reason("reply_too_large", "The model's reply ran on past every limit."))


def _parse_leniently(data: str) -> Any:
    try:
        return jiter.from_json(data.encode())
    except ValueError:  # Half of an emoji may end one frame, and the rest follow.
        return json.loads(data, strict=False)


class TooLarge(Exception):
    pass


@frozen
class Frame:
    event: str
    data: str


def _is_whole(data: str) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return data.strip() == DONE
    return True


class Splitter:
    """Reads server-sent events, however the bytes were split, and more kindly than the standard.

    Servers mislabel the stream, leave off its last blank line, or send one JSON document.
    """

    def __init__(self) -> None:
        self._unended = bytearray()
        self._after_cr = False
        self._event = b""
        self._data: list[bytes] = []
        self._data_bytes = 0
        self._is_bare_json: bool | None = None
        self._has_data = False

    @property
    def is_foreign(self) -> bool:
        """There was a body, but with no frame in it."""
        return self._is_bare_json is False and not self._has_data

    def feed(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        if chunk:
            rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = chunk.endswith(b"\r")
            for piece in rest.splitlines(keepends=True):
                if self._data_bytes + len(self._unended) + len(piece) > FRAME_BYTES_MAX:
                    raise TooLarge
                if piece[-1] in b"\r\n":
                    frames += self._end_line(piece)
                else:
                    self._unended += piece
        return frames

    def close(self) -> list[Frame]:
        """The last frame, unless the stream was cut in the middle of it."""
        last = self._end_line(b"") + self._end_frame()
        return [frame for frame in last if _is_whole(frame.data)]

    def _end_line(self, end: bytes) -> list[Frame]:
        line = end.rstrip(b"\r\n")
        if self._unended:
            line, self._unended = bytes(self._unended) + line, bytearray()
        if self._is_bare_json is None and (line := line.removeprefix(BOM_UTF8).lstrip()):
            self._is_bare_json = line.startswith((b"{", b"["))
        if self._is_bare_json:
            return self._add(line) if line else []
        if not line:
            return self._end_frame()
        name, _, value = line.partition(b":")
        if name == b"data":
            return self._add(value.removeprefix(b" "))
        if name == b"error":  # llama.cpp's own field
            frames, self._event = self._end_frame(), name
            return frames + self._add(value)
        if name == b"event":
            frames, self._event = self._end_run_on(), value.strip()
            return frames
        return []

    def _add(self, data: bytes) -> list[Frame]:
        frames = self._end_run_on()
        self._data.append(data)
        self._data_bytes += len(data) + 1
        self._has_data = True
        return frames

    def _end_run_on(self) -> list[Frame]:
        """A line that is a whole document is a frame, though no blank line has followed it."""
        if len(self._data) == 1 and _is_whole(self._data[0].decode(errors="replace")):
            return self._end_frame()
        return []

    def _end_frame(self) -> list[Frame]:
        event, data = self._event, b"\n".join(self._data)
        self._event, self._data, self._data_bytes = b"", [], 0
        if not data.strip():
            return []
        return [Frame(event.decode(errors="replace"), data.decode(errors="replace"))]


class Decoder(ABC):
    """Feed it each frame; `result` is then the verdict on the stream, or None if it was cut."""

    def __init__(self) -> None:
        self.result: Finished | Failure | None = None
        self._blocks = 0
        self._quiet_chars = 0
        self._done = False
        self._has_refused = False
        self._tokens = Tokens(None, None, None)

    def feed(self, frame: Frame) -> list[ModelEvent]:
        data = frame.data.strip()
        if self._done or frame.event in _KEEP_ALIVES or data in _KEEP_ALIVES:
            return []
        events: list[ModelEvent] = []
        try:
            if data == DONE:
                self._finish(None)
                self._done = True
            elif isinstance(self.result, Failure):  # which is paid for all the same
                events += (e for e in self._read(frame.event, data) if isinstance(e, Tokens))
            else:
                events += self._read(frame.event, data)
            if isinstance(self.result, Finished):
                events += self._settle()
            self._quiet_chars += 0 if events else len(data)
            if self._quiet_chars > QUIET_CHARS_MAX:
                raise TooLarge
        except TooLarge:
            self.result, self._done = TOO_LARGE, True
        # The decoders index into a frame as if it had the right shape, and this is their net.
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            self.result, self._done = self.result or Failure(_UNREADABLE, retryable=True), True
        return events

    def _read(self, name: str, data: str) -> Iterator[ModelEvent]:
        try:
            document = _parse_leniently(data)
        except ValueError:
            if name != "error":
                raise
            document = data
        for item in document if isinstance(document, list) else [document]:
            if self._done:
                return
            if name == "error" or _is_error(item):
                self._fail(item)
            else:
                yield from self._decode(item.get("type") or name, item)

    @abstractmethod
    def _decode(self, kind: str, document: Any) -> Iterator[ModelEvent]:
        """`kind` is the document's type, or failing that the name of its event."""

    @abstractmethod
    def _settle(self) -> Iterator[ModelEvent]:
        """What had to wait until the reply was whole. May be asked again; says nothing twice."""

    def _new_block(self) -> int:
        if self._blocks == BLOCKS_MAX:
            raise TooLarge
        self._blocks += 1
        return self._blocks - 1

    def _finish(
        self, stop_reason: object, otherwise: Reason | None = None, explanation: object = None
    ) -> None:
        """A stream may give several reasons. A better one never undoes a worse."""
        kind = text(stop_reason).lower().partition(":")[0]  # Gemini adds its own after a colon
        if self._has_refused or re.search(_REFUSING, kind):
            said = f" It said: {mend(explanation)}" if isinstance(explanation, str) else ""
            if not (isinstance(self.result, Failure) and self.result.reason.code == REFUSED):
                self.result = Failure(Reason(REFUSED, _REFUSAL + said))
        elif isinstance(self.result, Failure):
            pass
        elif kind in _FAILED:
            self._fail(f"stop reason {stop_reason}")
        elif kind in _AT_WINDOWS_END:
            self.result = _OUT_OF_ROOM
        elif not (self.result and self.result.cut_short):
            self.result = Finished(OUTPUT_LIMIT if kind in _AT_OUTPUT_LIMIT else otherwise)

    def _fail(self, document: object) -> None:
        if not isinstance(self.result, Failure):
            self.result = from_stream(document)

    def _count(self, tokens: Tokens) -> Iterator[Tokens]:
        """Some servers send only what has changed, or pad the rest with zeros."""
        merged = Tokens(*map(latest, astuple(self._tokens), astuple(tokens)))
        if merged != self._tokens:
            self._tokens = merged
            yield merged


def _is_error(document: Any) -> bool:
    return bool(document.get("error")) or "error" in (document.get("type"), document.get("object"))


def latest(old: N | None, new: N | None) -> N | None:
    return new if new or old is None else old


def text(value: object) -> str:
    if not isinstance(value, str) and value is not None:
        raise TypeError("expected a string")
    return value or ""


def identifier(value: object) -> str:
    return str(value) if type(value) is int else text(value)


def arguments_text(value: object) -> str:
    """A call's arguments, which some servers send already parsed."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else text(value)


def at(value: object, path: str) -> object:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def counter(usage: object, *paths: str) -> int | None:
    """The first sane number at any of the dotted paths. A bad count never costs an answer."""
    for path in paths:
        value = at(usage, path)
        if type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is int and 0 <= value <= COUNTER_MAX:
            return value
    return None


def _dollars(usage: object, path: str) -> float | None:
    value = at(usage, path)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value <= COST_USD_MAX else None


def reported_cost(usage: object) -> float | None:
    """What the call costs its user in dollars, if the provider says."""
    if (ticks := counter(usage, "cost_in_usd_ticks")) is not None:
        return ticks / TICKS_PER_USD
    cost = _dollars(usage, "cost")
    upstream = _dollars(usage, "cost_details.upstream_inference_cost")
    # With the user's own key behind OpenRouter, `cost` is only a fee. Otherwise it is the whole.
    if (is_own_key := at(usage, "is_byok")) is None:
        is_own_key = (upstream or 0) > (cost or 0)
    if not is_own_key:
        return cost
    return None if upstream is None else upstream + (cost or 0)


def openai_tokens(usage: object) -> Tokens:
    """Either of OpenAI's spellings, which gateways mix, and those of its imitators."""
    prompt = counter(usage, "prompt_tokens", "input_tokens")
    completion = counter(usage, "completion_tokens", "output_tokens")
    reasoning = counter(
        usage,
        "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
        "reasoning_tokens",
    )
    cached = counter(
        usage,
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "prompt_cache_hit_tokens",
        "cache_read_input_tokens",
        "cached_tokens",
    )
    written = counter(
        usage,
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
        "cache_creation_input_tokens",
    )
    # Gemini leaves reasoning out of the completion, and some gateways the cache out of the prompt.
    rest = (counter(usage, "total_tokens") or 0) - (prompt or 0) - (completion or 0)
    if prompt and rest > 0:
        if rest != reasoning and rest == (cached or 0) + (written or 0):
            prompt += rest
        else:
            completion, reasoning = (completion or 0) + rest, reasoning or rest
    return Tokens(prompt, cached, completion, written, reasoning, reported_cost(usage))


def _parsed(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except ValueError:
        return None


def _as_object(arguments: str) -> Json | None:
    return value if isinstance(value := _parsed(arguments), dict) else None


def mend_arguments(block: int, fragments: Sequence[str]) -> Iterator[CallDelta]:
    """Put a finished call right, if its fragments were not meant to be simply joined.

    Only the known habits are undone. Arguments that were cut must stay invalid, so as not to run.
    """
    joined = "".join(fragments)
    if not fragments or isinstance(value := _parsed(joined), dict):
        return
    *earlier, last = fragments
    if isinstance(value, str):  # encoded twice
        meant = value
    elif all(after.startswith(before) for before, after in pairwise(fragments)):  # cumulative
        meant = last
    elif fragments[0] == "{}":  # a placeholder came first
        meant = joined[2:]
    elif _as_object(last) in ({}, _as_object("".join(earlier))):  # a snapshot came last
        meant = "".join(earlier)
    else:
        return
    if _as_object(meant) is not None:
        yield CallDelta(block, "", "", meant, replaces=True)
