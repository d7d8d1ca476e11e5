"""What providers' errors are taken to mean."""

import json
from types import SimpleNamespace

import pytest

from owners.runtime.models import failures
from owners.runtime.models.events import RateLimit
from owners.runtime.models.failures import from_response, from_stream, retry_delay

NOW = 1_767_225_600  # the start of 2026


@pytest.fixture(autouse=True)
def still_clock(monkeypatch):
    monkeypatch.setattr(failures, "time", SimpleNamespace(time=lambda: NOW))


def refusal(status, message="No.", headers=None, **fields):
    body = json.dumps({"error": {"message": message} | fields}).encode()
    return from_response(status, headers or {}, body)


@pytest.mark.parametrize(
    ("status", "fields", "code", "retryable"),
    [
        (301, {}, "redirected", False),
        (400, {}, "error", False),
        (400, {"message": "Your credit balance is too low"}, "usage_limit", False),
        (400, {"code": "model_not_found"}, "model_not_found", False),
        (400, {"details": [{"reason": "API_KEY_INVALID"}]}, "unauthorized", False),
        (401, {}, "unauthorized", False),
        (403, {}, "unauthorized", False),
        (403, {"message": "m requires moderation on P. Your input was flagged"}, "error", False),
        (402, {}, "usage_limit", False),
        (404, {}, "model_not_found", False),
        (408, {}, "error", True),
        (429, {}, "rate_limited", True),
        (429, {"message": "Slow down, or reduce the length of the prompt"}, "rate_limited", True),
        (429, {"code": "insufficient_quota"}, "usage_limit", False),
        (429, {"type": "usage_limit_reached", "resets_in_seconds": 9}, "usage_limit", True),
        (429, {"headers": {"retry-after": "86400"}}, "usage_limit", True),
        (429, {"code": "credit_balance_exhausted"}, "usage_limit", False),
        (429, {"code": "project_spend_limit_exceeded"}, "usage_limit", False),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "usage_limit", False),
        (429, {"details": {"error_code": "contract_spend_limit_reached"}}, "usage_limit", False),
        (402, {"metadata": {"reason": "in_flight_budget_exhausted"}}, "rate_limited", True),
        (400, {"code": "tool_use_failed", "message": "input is too long"}, "error", True),
        (501, {}, "error", False),
        (529, {"type": "overloaded_error"}, "error", True),
    ],
)
def test_each_cause_has_its_code(status, fields, code, retryable):
    failure = refusal(status, **fields)
    assert (failure.reason.code, failure.retryable) == (f"provider_{code}", retryable)
    assert (failure.http_status, failure.overflow) == (status, False)


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ({"headers": {"retry-after": "2"}}, 2),
        ({"headers": {"retry-after": "2", "retry-after-ms": "1500"}}, 1.5),
        ({"headers": {"retry-after": "Thu, 01 Jan 2026 00:01:00 GMT"}}, 60),
        ({"headers": {"retry-after": "-5"}}, 0),
        ({"headers": {"retry-after": "nan"}}, None),
        ({"headers": {"x-ratelimit-reset-tokens": "1m30.5s"}}, 90.5),
        ({"headers": {"x-ratelimit-reset": f"{NOW + 7}000", "x-ratelimit-remaining": "0"}}, 7),
        ({"message": "Over quota", "details": [{}, {"retryDelay": "1.5s"}]}, 1.5),
        ({"resets_at": NOW + 3600}, 3600),
        ({"message": "Please try again in 6m0s."}, 360),
        ({"message": "Please try again in 20ms."}, 0.02),
        ({"message": "Retry after 1 hour, 2 minutes and 3 seconds, please"}, 3723),
        ({"message": "Your limit will reset at 2026-01-01T09:00:00+08:00"}, 3600),
        ({"message": "Try again with 5 more tokens"}, None),
    ],
)
def test_a_named_wait_is_read_in_any_form(fields, seconds):
    assert refusal(429, **fields).retry_after == seconds


def test_a_usage_limit_with_a_date_is_waited_for_but_not_slept_through():
    failure = refusal(
        400,
        "You have reached your specified API usage limits. "
        "You will regain access on 2026-01-02 at 00:00 UTC.",
    )
    assert (failure.retryable, failure.retry_after, failure.avoid) == (True, 86400, ())
    assert retry_delay(failure, 1) is None


def test_only_a_spent_limit_is_waited_for():
    headers = {
        "anthropic-ratelimit-input-tokens-limit": "100",
        "anthropic-ratelimit-input-tokens-remaining": "0",
        "anthropic-ratelimit-input-tokens-reset": "2026-01-01T00:00:05Z",
        "x-ratelimit-limit-requests": "4",
        "x-ratelimit-remaining-requests": "3",
        "x-ratelimit-reset-requests": "6h",
    }
    failure = refusal(429, headers=headers)
    assert failure.limits == (
        RateLimit("input-tokens", "Input tokens", 100, 5),
        RateLimit("requests", "Requests", 25, 21600),
    )
    assert failure.retry_after == 5
    for code in ("insufficient_quota", "organization_spend_limit_exceeded"):
        assert not refusal(429, headers=headers, code=code).retryable


def test_the_server_may_say_whether_to_retry():
    yes, no = ({"x-should-retry": word, "retry-after": "7"} for word in ("true", "false"))
    assert retry_delay(refusal(400, headers=yes), 1) == 7
    assert not refusal(500, headers=no).retryable and not refusal(429, headers=no).retryable
    assert refusal(400, "image", headers=no).avoid[0] == "images"
    assert not refusal(400, "prompt is too long", headers=yes).retryable
    assert refusal(429, headers=no | {"retry-after": "3600"}).retryable


def test_a_wait_of_zero_still_backs_off():
    assert retry_delay(refusal(429, headers={"retry-after": "0"}), 3) >= 2


@pytest.mark.parametrize(
    ("code", "cause", "retryable"),
    [
        ("server_error", "error", True),
        ("slow_down", "rate_limited", True),
        ("linked_organization_spend_limit_reached", "usage_limit", False),
        ("linked_organization_billing_unavailable", "usage_limit", False),
        ("data_residency_mismatch", "error", False),
        ("misalignment_policy_violation", "error", False),
    ],
)
def test_an_error_in_a_stream_is_judged_by_its_code(code, cause, retryable):
    failure = from_stream({"code": code, "message": "No."})
    assert (failure.reason.code, failure.retryable) == (f"provider_{cause}", retryable)


def test_padding_does_not_cut_a_quoted_key_out_of_recognition():
    message = "Bad key:".ljust(failures.MESSAGE_CHARS_MAX - 8) + "sk-hush-hush"
    assert refusal(401, message).reason.detail.endswith("sk-hush-hush")


@pytest.mark.parametrize(
    ("fields", "window"),
    [
        ({"message": "prompt is too long: 210000 tokens > 200000 maximum"}, 200000),
        ({"message": "input length and `max_tokens` exceed context limit: 9 + 8 > 4096"}, 4096),
        ({"message": "This model's maximum context length is 131,072 tokens. However"}, 131072),
        (
            {"message": "request (5000 tokens) exceeds the available context size (4096 tokens)"},
            4096,
        ),
        ({"message": "The input token count (9) exceeds the number of tokens allowed (800)."}, 800),
        ({"message": "Request too large for m on tokens per min (TPM): Limit 6000"}, None),
        ({"type": "exceed_context_size_error", "n_ctx": 2048}, 2048),
        ({"code": "context_length_exceeded"}, None),
    ],
)
def test_an_overflow_is_known_and_blamed_on_nothing_else(fields, window):
    for failure in (refusal(400, **fields), refusal(500, **fields), from_stream({"error": fields})):
        assert (failure.overflow, failure.window_tokens) == (True, window)
        assert (failure.retryable, failure.avoid) == (False, ())


@pytest.mark.parametrize(
    ("status", "message", "named"),
    [
        (402, "You requested up to 16384 tokens, but can only afford 3919.", (3919, None)),
        (413, "Request too large for m on tokens per minute: Limit 80, Requested 99", (80, 99)),
        (
            429,
            "Request too large for m on output tokens per minute: Limit 1000, Requested 1263",
            (1000, None),
        ),
        (400, "`max_completion_tokens` must be less than or equal to `8192`, the", (8192, None)),
        (429, "Rate limit reached on tokens per min (TPM): Limit 80, Requested 70", None),
        (400, "input length and `max_tokens` exceed context limit: 9 + 8 > 4096", None),
    ],
)
def test_an_error_may_name_the_cap_that_would_do(status, message, named):
    for failure in (refusal(status, message), from_stream({"code": status, "message": message})):
        is_named = isinstance(failure, failures.CapRefused)
        assert ((failure.tokens_max, failure.requested_with_prompt) if is_named else None) == named


def test_too_many_bytes_is_an_overflow_once_no_image_is_left():
    assert from_response(413, {}, b"<html>").avoid[0] == "images"
    assert from_response(413, {}, b"<html>", sent_images=False).overflow


@pytest.mark.parametrize(
    ("status", "message", "feature"),
    [
        (400, "Unrecognized request argument supplied: stream_options", "stream_options"),
        (422, "Extra inputs are not permitted: max_completion_tokens", "max_completion_tokens"),
        (400, "Unsupported parameter: 'reasoning.effort'", "effort"),
        (
            400,
            "Your organization must be verified to generate reasoning summaries",
            "reasoning_summary",
        ),
        (400, "Encrypted content is not supported with this model.", "encrypted_content"),
        (400, "The encrypted content could not be verified.", "reasoning"),
        (400, "Invalid `signature` in `thinking` block", "reasoning"),
        (404, "Item with id 'rs_1' not found.", "reasoning"),
        (400, "adaptive thinking is not supported on this model", "adaptive_thinking"),
        (400, '"thinking.type.disabled" is not supported for this model', "effort:none"),
        (400, "Reasoning is mandatory for this endpoint and cannot be disabled.", "effort:none"),
        (400, 'Unknown name "prompt_cache_key": Cannot find field.', "cache_key"),
        (400, "Upstream error: 400", "hints"),
        (400, "max_tokens: 64000 > 8192, which is the maximum allowed", "output_cap"),
        (400, "system.0.cache_control: Extra inputs are not permitted", "cache_marks"),
        (400, "Function call is missing a thought_signature", "unsigned_calls"),
        (400, "reasoning_content is missing in assistant tool call message", "unreasoned_calls"),
        (400, "Tool call id was c but must be a-z, A-Z, 0-9, with a length of 9.", "long_call_ids"),
        (500, "Conversation roles must alternate user/assistant", "repeated_roles"),
        (400, "Use /v1/responses or set reasoning_effort to 'none'.", "reasoning_with_tools"),
        (500, "System role not supported", "system_role"),
        (500, "image input is not supported", "images"),
    ],
)
def test_a_refusal_points_first_at_what_it_names(status, message, feature):
    assert refusal(status, message).avoid[0] == feature


def test_a_refusal_that_names_nothing_points_at_the_history_and_an_outage_at_nothing():
    assert refusal(400).avoid == ("images", "reasoning")
    assert refusal(500).avoid == refusal(503, "image service down").avoid == ()


@pytest.mark.parametrize(
    "body",
    [
        b"oops \xff",
        b'"oops"',
        b'{"detail": [{"msg": "oops"}]}',
        b'[{"error": {"message": "oops \\ud83d", "code": {}, "details": 1, "resets_at": 1e999}}]',
        b'{"error": "Bad Request", "message": "oops"}',
        b'{"error": {"message": "Provider returned error", "metadata": {"raw": "oops"}}}',
    ],
)
def test_the_message_is_found_in_any_body(body):
    assert b"oops" in from_response(400, {}, body).reason.detail.encode()


def test_retries_back_off_and_end():
    delays = [retry_delay(refusal(503), made) for made in range(1, failures.ATTEMPTS_MAX + 1)]
    assert delays.pop() is None
    assert delays == sorted(delays)
