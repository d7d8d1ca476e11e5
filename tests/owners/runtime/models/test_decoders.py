"""Replies as servers really send them, through the transport, into a draft."""

import json
import math
from types import SimpleNamespace

import httpx2
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from trio.testing import MockClock

from owners.runtime.models import decoding
from owners.runtime.models.draft import Draft
from owners.runtime.models.events import Failure, Finished, Tokens
from owners.runtime.models.protocols import CODECS
from owners.runtime.models.target import Target
from owners.runtime.models.transport import SILENCE_SLACK_SECONDS, Transport

CHAT, RESPONSES, ANTHROPIC = "chat_completions", "responses", "anthropic"
quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)


class Heard:
    """One attempt at a server that sends these chunks. A number among them is a pause."""

    def __init__(self, protocol, *chunks, content_type="text/event-stream", **limits):
        self.events = []
        self._chunks, self._content_type = chunks, content_type
        endpoint = "http://127.0.0.1/v1"
        target = Target(profile="p", protocol=protocol, endpoint=endpoint, model="m", **limits)
        trio.run(self._attempt, target, clock=MockClock(autojump_threshold=0))

    def _respond(self, request):
        chunks = iter(self._chunks)

        class Body(httpx2.AsyncByteStream):
            def __aiter__(self):
                return self

            async def __anext__(self):
                await trio.lowlevel.checkpoint()
                for chunk in chunks:
                    if isinstance(chunk, bytes):
                        return chunk
                    await trio.sleep(chunk)
                raise StopAsyncIteration

        return httpx2.Response(200, headers={"content-type": self._content_type}, stream=Body())

    async def _attempt(self, target):
        transport, draft = Transport(), Draft()

        def listen(event):
            self.events.append(event)
            return draft.add(event)

        async with httpx2.AsyncClient(transport=httpx2.MockTransport(self._respond)) as client:
            transport.client_for = lambda endpoint: client
            self.result = await transport.attempt(target, {}, listen)
        for block in draft.texts():
            block.release(final=True)
        self.seconds = trio.current_time() - draft.started_at
        self.tokens, self.entries = draft.tokens, draft.entries(True, "me")
        self.said = [(entry.kind, entry.text) for entry in self.entries]
        self.private = [entry.detail.private for entry in self.entries]


def sse(*documents):
    lines = (d if isinstance(d, str) else json.dumps(d, ensure_ascii=False) for d in documents)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def call(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}} | fields])


def finish(reason="stop"):
    return {"choices": [{"delta": {}, "finish_reason": reason}]}


def relayed(reason, native_reason):
    return {"choices": [{"finish_reason": reason, "native_finish_reason": native_reason}]}


def stop(reason, **fields):
    return {"type": "message_delta", "delta": {"stop_reason": reason} | fields}


def start(index, kind, **fields):
    return {"type": "content_block_start", "index": index, "content_block": {"type": kind} | fields}


def more(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


def event(kind, **fields):
    return {"type": f"response.{kind}"} | fields


A, B = '{"a": 1}', '{"b": "é"}'
SUMMARY = [{"type": "summary_text", "text": "Hm"}, {"type": "summary_text", "text": "So"}]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": SUMMARY, "encrypted_content": "sealed"}
MESSAGE = {"type": "message", "id": "msg_1", "phase": "commentary", "content": [{"text": "é🙂"}]}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": A}
RESPONSE = {
    "status": "completed",
    "error": None,
    "output": [REASONING, MESSAGE, CALL],
    "usage": {
        "input_tokens": 10,
        "input_tokens_details": {"cached_tokens": 6, "cache_write_tokens": 3},
        "output_tokens": 5,
        "output_tokens_details": {"reasoning_tokens": 2},
    },
}
CHAT_USAGE = {
    "prompt_tokens": 10,
    "prompt_tokens_details": {"cached_tokens": 6, "cache_write_tokens": 3},
    "completion_tokens": 5,
    "completion_tokens_details": {"reasoning_tokens": 2},
}
PROMPT_USAGE = {"input_tokens": 1, "cache_read_input_tokens": 6, "cache_creation_input_tokens": 3}
OUTPUT_USAGE = {"output_tokens": 5, "output_tokens_details": {"thinking_tokens": 2}}

SAID = [("thinking", "Hm\n\nSo"), ("assistant", "é🙂"), ("tool_call", A)]
TOKENS = Tokens(10, 6, 5, 3, 2)
STREAMS = {
    CHAT: [
        delta(role="assistant", reasoning_content="Hm\n\nSo"),
        delta(content="é🙂"),
        call(A[:3], "f", id="c", index=0),
        call(A[3:], index=0),
        finish("tool_calls"),
        {"choices": [], "usage": CHAT_USAGE},
        "[DONE]",
    ],
    RESPONSES: [
        event("created", response={"output": []}),
        event("output_item.added", output_index=0, item=REASONING | {"encrypted_content": "se"}),
        event("reasoning_summary_text.delta", output_index=0, summary_index=0, delta="Hm"),
        event("reasoning_summary_text.delta", output_index=0, summary_index=1, delta="So"),
        event("reasoning_summary_text.done", output_index=0, summary_index=1, text="So"),
        event("output_item.done", output_index=0, item=REASONING),
        event("output_item.added", output_index=1, item=MESSAGE | {"content": []}),
        event("output_text.delta", output_index=1, delta="é🙂"),
        event("output_text.done", output_index=1, text="é🙂"),
        event("output_item.done", output_index=1, item=MESSAGE),
        event("output_item.added", output_index=2, item=CALL | {"arguments": ""}),
        event("function_call_arguments.delta", output_index=2, delta=A),
        event("function_call_arguments.done", output_index=2, arguments=A),
        event("output_item.done", output_index=2, item=CALL),
        event("completed", response=RESPONSE),
    ],
    ANTHROPIC: [
        {"type": "message_start", "message": {"content": [], "usage": PROMPT_USAGE}},
        start(0, "thinking", thinking=""),
        more(0, thinking="Hm\n\nSo"),
        more(0, signature="signed"),
        {"type": "content_block_stop", "index": 0},
        {"type": "ping"},
        start(1, "text", text=""),
        more(1, text="é🙂"),
        start(2, "tool_use", id="c", name="f", input={}),
        more(2, partial_json=A),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": OUTPUT_USAGE},
        {"type": "message_stop"},
    ],
}
CHAT_MESSAGE = {
    "reasoning_content": "Hm\n\nSo",
    "content": "é🙂",
    "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": A}}],
}
DOCUMENTS = {
    CHAT: {"choices": [{"message": CHAT_MESSAGE}], "usage": CHAT_USAGE},
    RESPONSES: RESPONSE,
    ANTHROPIC: {
        "type": "message",
        "content": [
            {"type": "thinking", "thinking": "Hm\n\nSo", "signature": "signed"},
            {"type": "text", "text": "é🙂"},
            {"type": "tool_use", "id": "c", "name": "f", "input": {"a": 1}},
        ],
        "usage": PROMPT_USAGE | OUTPUT_USAGE,
    },
}
FRAMINGS = {
    "plain": lambda body: body,
    "CRLF": lambda body: body.replace(b"\n", b"\r\n"),
    "CR": lambda body: body.replace(b"\n", b"\r"),
    "no space": lambda body: body.replace(b"data: ", b"data:"),
    "keep-alives": lambda body: body.replace(b"\n\n", b"\n\n: hi\n\nevent: ping\ndata: x\n\n"),
    "byte order mark": lambda body: b"\xef\xbb\xbf" + body,
    "no blank lines": lambda body: body.replace(b"\n\n", b"\n").rstrip(),
    "many data lines": lambda body: body.replace(b'{"', b'{\r\ndata: "'),
    "JSON lines": lambda body: body.replace(b"data: ", b""),
}
each_protocol = pytest.mark.parametrize("protocol", STREAMS)


@each_protocol
@quick
@given(framing=st.sampled_from(list(FRAMINGS)), data=st.data())
def test_a_stream_gives_the_same_events_however_it_is_framed_and_split(protocol, framing, data):
    clean = sse(*STREAMS[protocol])
    body = FRAMINGS[framing](clean)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)), max_size=40)))
    pieces = [body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    heard = Heard(protocol, *pieces)
    assert (heard.events, heard.result) == (Heard(protocol, clean).events, Finished())


@each_protocol
@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_stream_may_come_one_byte_at_a_time(protocol, framing):
    body = FRAMINGS[framing](sse(*STREAMS[protocol]))
    heard = Heard(protocol, *(bytes([byte]) for byte in body), content_type="text/plain")
    assert (heard.said, heard.tokens, heard.result) == (SAID, TOKENS, Finished())


@each_protocol
@pytest.mark.parametrize("indent", [None, 2])
def test_a_reply_that_is_not_streamed_reads_the_same(protocol, indent):
    body = json.dumps(DOCUMENTS[protocol], indent=indent).encode()
    heard = Heard(protocol, body, content_type="application/json")
    assert (heard.said, heard.tokens, heard.result) == (SAID, TOKENS, Finished())
    assert heard.private == Heard(protocol, sse(*STREAMS[protocol])).private


@pytest.mark.parametrize("protocol", [RESPONSES, ANTHROPIC])
def test_an_event_may_be_named_outside_its_data(protocol):
    body = b"".join(
        f"event: {d['type']}\n".encode() + sse(d | {"type": None}) for d in STREAMS[protocol]
    )
    assert Heard(protocol, body).said == SAID


@st.composite
def damaged(draw, value):
    """The value, with some one thing inside it replaced."""
    if isinstance(value, dict | list) and value and draw(st.integers(0, 5)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        copy = value.copy()
        copy[key] = draw(damaged(value[key]))
        return copy
    return draw(st.sampled_from([None, True, -1, 10**30, 1e999, "", "\ud83d", [], [[]], {"": {}}]))


@each_protocol
@settings(quick, max_examples=200)
@given(data=st.data())
def test_no_frame_raises(protocol, data):
    documents = [data.draw(damaged(STREAMS[protocol])), [data.draw(damaged(DOCUMENTS[protocol]))]]
    for stream in documents:
        decoder = CODECS[protocol].new_decoder()
        for document in stream if isinstance(stream, list) else [stream]:
            decoder.feed(decoding.Frame("", json.dumps(document)))


@each_protocol
@pytest.mark.parametrize("tail", [b"", b'data: {"cho'])
def test_a_stream_with_no_ending_is_not_a_success(protocol, tail):
    result = Heard(protocol, sse(*STREAMS[protocol][:4]), tail).result
    assert (result.reason.code, result.retryable) == ("provider_cut_off", True)


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([call(A, "f", id="a"), call(B, "f", id="b")], [A, B]),
        ([call(A, "f", id="a", index=0), call(B, "f", id="b", index=0)], [A, B]),
        ([call(A, "f", id="a", index=0), call(B, "f", id="a", index=1)], [A, B]),
        ([call(A, "f"), call(B, "f")], [A, B]),
        ([call("", "f", id="a"), call("", "f", id="b"), call(A, id="a"), call(B, id="b")], [A, B]),
        ([call(A[:2], "f", index=0), call(A[2:], "", id="", index=0)], [A]),
        ([call(A[:2], "f", index=0), call(A[2:], index=1)], [A]),
        ([call(A[:2], "f", id="a", index=0), call(A[2:], id="b", index=0)], [A]),
        ([call(A[:2], "f", id="a"), call(A[:5]), call(A)], [A]),
        ([call(A[:2], "f", id="a"), call(A[2:]), call(A, "f", id="a")], [A]),
        ([call("{}", "f", id="a"), call(A[:2]), call(A[2:])], [A]),
        ([call({"a": 1}, "f", id=7)], [A]),
        ([call(json.dumps(A), "f")], [A]),
        ([delta(function_call={"name": "f", "arguments": A})], [A]),
        ([call('{"a": ', "f"), call(A), call("}")], ['{"a": {"a": 1}}']),
        ([call('{"cut": ', "f"), call(A)], ['{"cut": ' + A]),
    ],
)
def test_call_fragments_become_the_calls_that_were_meant(fragments, expected):
    heard = Heard(CHAT, sse(*fragments, finish()))
    assert heard.said == [("tool_call", arguments) for arguments in expected]
    assert all(e.detail.call.name == "f" and e.detail.call.native_id for e in heard.entries)


def test_content_may_be_a_list_of_parts():
    parts = [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "Yes"}]
    heard = Heard(CHAT, sse(delta(content=parts), "[DONE]"))
    assert heard.said == [("thinking", "Hm"), ("assistant", "Yes")]


def test_a_final_snapshot_repeats_nothing():
    assert Heard(CHAT, sse(*STREAMS[CHAT][:5], DOCUMENTS[CHAT])).said == SAID


def test_an_emoji_may_be_split_between_frames():
    halves = [json.dumps(delta(content=half)) for half in ("\ud83d", "\ude42", "\ud83d")]
    assert Heard(CHAT, sse(*halves, finish())).said == [("assistant", "🙂\ufffd")]


@pytest.mark.parametrize(
    "chunks",
    [
        [{"choices": [{"usage": {"prompt_tokens": 3, "completion_tokens": 2}}]}],
        [{"x_groq": {"usage": {"input_tokens": 3.0, "output_tokens": 2}}}],
        [{"usage": {"prompt_tokens": 3, "completion_tokens": n}} for n in (1, 2, 0, "x", -1)],
    ],
)
def test_usage_is_found_wherever_it_is(chunks):
    assert Heard(CHAT, sse(finish(), *chunks)).tokens == Tokens(3, None, 2)


def test_streamed_reasoning_details_are_kept_whole():
    piece = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "sealed"}
    extra = {"google": {"thought_signature": "signed"}}
    body = sse(
        delta(reasoning="H", reasoning_details=[piece | {"text": "H"}]),
        delta(reasoning="m", reasoning_details=[piece | {"text": "m"}]),
        delta(reasoning_details=[piece | {"signature": "signed"}, sealed]),
        call(A, "f", extra_content=extra),
        finish(),
    )
    heard = Heard(CHAT, body)
    assert heard.said == [("thinking", "Hm"), ("tool_call", A)]
    details = [piece | {"text": "Hm", "signature": "signed"}, sealed]
    assert heard.private == [{"reasoning_details": details}, {"extra_content": extra}]


def test_hidden_reasoning_keeps_its_place_in_the_reply():
    body = sse(
        start(0, "thinking"),
        more(0, signature="one"),
        start(1, "text", text="So"),
        start(2, "redacted_thinking", data="two"),
        start(3, "tool_use", id="c", name="f", input={}),
        {"type": "message_stop"},
    )
    heard = Heard(ANTHROPIC, body)
    assert heard.said == [
        ("thinking", ""),
        ("assistant", "So"),
        ("thinking", ""),
        ("tool_call", ""),
    ]
    assert heard.private == [{"signature": "one"}, None, {"data": "two"}, None]


def test_reasoning_that_was_cut_has_nothing_to_replay():
    assert Heard(ANTHROPIC, sse(*STREAMS[ANTHROPIC][:3])).private == [None]
    assert Heard(RESPONSES, sse(*STREAMS[RESPONSES][:3])).private == [None]


@pytest.mark.parametrize("left_out", [".delta", ".done", ".added", "output_item"])
@pytest.mark.parametrize("has_indexes", [True, False])
def test_any_telling_of_a_responses_item_may_be_left_out(left_out, has_indexes):
    stream = [d for d in STREAMS[RESPONSES] if left_out not in d["type"]]
    stream = [d if has_indexes else d | {"output_index": None} for d in stream]
    if left_out == ".delta":
        stream = [d for d in stream if "summary" not in d["type"]]
    heard = Heard(RESPONSES, sse(*stream))
    assert heard.said == SAID
    assert heard.private[0]["encrypted_content"] == "sealed"


@pytest.mark.parametrize(
    ("protocol", "ending", "code"),
    [
        (CHAT, finish("length"), "output_limit"),
        (RESPONSES, event("incomplete", response={}), "output_limit"),
        (
            RESPONSES,
            event("incomplete", response={"incomplete_details": {"reason": "max_messages"}}),
            "output_limit",
        ),
        (ANTHROPIC, stop("max_tokens"), "output_limit"),
    ],
)
def test_a_reply_that_was_cut_short_says_why(protocol, ending, code):
    assert Heard(protocol, sse(ending)).result.cut_short.code == code


REFUSALS = """content_filter content_filtered refusal sensitive guardrail_intervened ERROR_TOXIC
    SAFETY IMAGE_SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII LANGUAGE ESCALATION
    MODEL_ARMOR PUP_LIMITED_DISABLED""".split()  # noqa: SIM905
REFUSING_ITEM = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}


@pytest.mark.parametrize(
    ("protocol", "stream"),
    [
        *((CHAT, [finish(reason)]) for reason in REFUSALS),
        (CHAT, [finish("content_filter: PROHIBITED_CONTENT")]),
        (CHAT, [finish("content_filter"), finish("stop")]),
        (CHAT, [finish("tool_calls"), finish("content_filter")]),
        (CHAT, [relayed("stop", "refusal")]),
        (CHAT, [relayed("error", "PROHIBITED_CONTENT")]),
        (CHAT, [delta(refusal="No."), finish("tool_calls")]),
        (CHAT, [delta(content="Well", refusal="No.")]),
        (CHAT, [delta(content=[{"type": "refusal", "refusal": "No."}]), finish()]),
        (CHAT, [{"choices": [{"message": {"refusal": "No."}}]}]),
        (CHAT, [delta(content="Well"), {"choices": [{"message": {"refusal": "No."}}]}]),
        (RESPONSES, [event("incomplete", response={"incomplete_details": {"reason": "safety"}})]),
        (RESPONSES, [event("refusal.delta", delta="No."), event("completed", response={})]),
        (RESPONSES, [event("completed", response={"output": [REFUSING_ITEM]})]),
        (ANTHROPIC, [stop("refusal"), {"type": "message_stop"}]),
        (ANTHROPIC, [{"type": "message", "content": [], "stop_reason": "refusal"}]),
    ],
)
def test_a_refusal_in_any_wording_is_a_failure_that_is_not_retried(protocol, stream):
    result = Heard(protocol, sse(*stream, "[DONE]")).result
    assert isinstance(result, Failure)
    assert (result.reason.code, result.retryable) == ("content_filtered", False)


def test_a_refusal_gives_the_providers_explanation():
    ending = stop("refusal", stop_details={"type": "refusal", "explanation": "It is malware."})
    assert "It is malware." in Heard(ANTHROPIC, sse(ending)).result.reason.detail


@pytest.mark.parametrize("reason", ["stop", "tool_calls", "end_turn", "eos", "COMPLETE", "other"])
def test_an_ordinary_ending_is_no_refusal(reason):
    stream = sse(delta(content="Yes.", refusal=""), relayed(reason, reason))
    assert Heard(CHAT, stream).result == Finished()


@pytest.mark.parametrize(
    ("protocol", "ending"),
    [
        (ANTHROPIC, stop("model_context_window_exceeded")),
        (CHAT, relayed("length", "model_context_window_exceeded")),
        (CHAT, finish("model_length")),
    ],
)
def test_a_reply_that_runs_into_the_windows_end_is_an_overflow(protocol, ending):
    assert Heard(protocol, sse(ending)).result.overflow


def counted(protocol, **usage):
    usage = {"input_tokens": 100, "output_tokens": 20} | usage
    ending = {
        CHAT: finish() | {"usage": usage},
        RESPONSES: event("completed", response={"usage": usage}),
        ANTHROPIC: stop("end_turn") | {"usage": usage},
    }
    return Heard(protocol, sse(ending[protocol])).tokens


@pytest.mark.parametrize("protocol", [CHAT, RESPONSES, ANTHROPIC])
@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": 0}, 0),
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 10}}, 10.5),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 10}}, 10.5),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": None}}, None),
        ({"cost_in_usd_ticks": 5 * 10**9}, 0.5),
        *(({"cost": odd}, None) for odd in (-1, math.nan, math.inf, 10**400, True, "free", {})),
    ],
)
def test_the_cost_that_a_provider_reports_is_heard(protocol, usage, usd):
    assert counted(protocol, **usage).cost_usd == usd


@pytest.mark.parametrize(
    ("usage", "prompt", "completion", "reasoning"),
    [
        ({"total_tokens": 120}, 100, 20, None),
        ({"total_tokens": 620}, 100, 520, 500),
        ({"total_tokens": 600, "output_tokens": None}, 100, 500, 500),
        ({"total_tokens": 620, "reasoning_tokens": 500}, 100, 520, 500),
        ({"total_tokens": 620, "cache_read_input_tokens": 500}, 600, 20, None),
        ({"total_tokens": 5}, 100, 20, None),
    ],
)
def test_tokens_that_are_only_in_the_total_are_counted(usage, prompt, completion, reasoning):
    tokens = counted(CHAT, **usage)
    assert (tokens.prompt, tokens.completion, tokens.reasoning) == (prompt, completion, reasoning)


@pytest.mark.parametrize("ending", [finish("content_filter"), finish("error"), {"error": "oops"}])
def test_the_count_that_follows_a_bad_ending_is_heard(ending):
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    heard = Heard(CHAT, sse(ending, delta(content="more"), finish(), usage, "[DONE]"))
    assert (type(heard.result), heard.tokens, heard.said) == (Failure, Tokens(7, None, 2), [])


@pytest.mark.parametrize(
    ("protocol", "body", "retryable"),
    [
        (CHAT, sse({"error": {"code": 502, "message": "oops"}}, "[DONE]"), True),
        (CHAT, sse({"choices": [{"finish_reason": "error", "error": {"message": "oops"}}]}), True),
        (CHAT, b'error: {"code": 400, "message": "oops"}\n\n', False),
        (CHAT, b"event: error\ndata: oops\n\n", True),
        (CHAT, b'{"error": "oops"}', True),
        (RESPONSES, sse({"type": "error", "code": "invalid_prompt", "message": "oops"}), False),
        (RESPONSES, sse(event("failed", response={"error": {"message": "oops"}})), True),
        (ANTHROPIC, sse({"error": {"type": "overloaded_error", "message": "oops"}}), True),
    ],
)
def test_an_error_inside_a_200_is_a_failure(protocol, body, retryable):
    result = Heard(protocol, body).result
    assert isinstance(result, Failure) and "oops" in result.reason.detail
    assert (result.retryable, result.http_status) == (retryable, 200)


@pytest.mark.parametrize(
    ("protocol", "ending"),
    [
        (CHAT, finish("insufficient_system_resource")),
        (CHAT, finish("function_call_filter: MALFORMED_FUNCTION_CALL")),
        (CHAT, relayed("stop", "MALFORMED_FUNCTION_CALL")),
        (ANTHROPIC, stop("schema_enforcement_failed")),
    ],
)
def test_a_reply_that_the_provider_disowns_is_asked_for_again(protocol, ending):
    result = Heard(protocol, sse(ending, "[DONE]")).result
    assert (result.reason.code, result.retryable) == ("provider_error", True)


@pytest.mark.parametrize(
    ("protocol", "document"),
    [
        (CHAT, delta(reasoning_details=[{"type": "reasoning.encrypted", "data": "x" * 1000}])),
        (ANTHROPIC, more(0, signature="x" * 1000)),
        (RESPONSES, event("output_item.added", item={"type": "message"})),
    ],
)
def test_what_a_decoder_holds_back_has_a_limit(protocol, document, monkeypatch):
    monkeypatch.setattr(decoding, "QUIET_CHARS_MAX", 10_000)
    monkeypatch.setattr(decoding, "BLOCKS_MAX", 10)
    assert Heard(protocol, sse(*[document] * 20)).result.reason.code == "reply_too_large"


def test_a_web_page_is_not_retried():
    result = Heard(CHAT, b"<html>Sign in</html>", content_type="text/html").result
    assert (result.reason.code, result.retryable) == ("provider_protocol", False)


def test_a_frame_without_end_is_given_up_on(monkeypatch):
    monkeypatch.setattr(decoding, "FRAME_BYTES_MAX", 100)
    assert Heard(CHAT, b"data: ", b"x" * 100).result.reason.code == "provider_protocol"


def test_the_first_token_and_the_later_ones_have_their_own_limits():
    limits = {"first_token_seconds": 600, "silence_seconds": 10}
    chunks = [sse(delta(role="assistant")), 599, sse(delta(content="a")), 9, b": hi\n\n", 9]
    heard = Heard(CHAT, *chunks, **limits)
    assert "went silent" in heard.result.reason.detail
    assert heard.seconds == pytest.approx(609 + SILENCE_SLACK_SECONDS)
    assert Heard(CHAT, 601, **limits).seconds == pytest.approx(600)


def kept_waiting(seconds, *, cancelled_after=math.inf):
    """A reply that must wait for its go at reading, as among very many others."""
    chunks = [sse(delta(content="a")), sse(delta(content="b")), sse(delta(content="c"), finish())]
    seen = SimpleNamespace(text="", result=None, was_stranded=False)

    async def body():
        try:
            for chunk in chunks:
                await trio.sleep(0.5)
                yield chunk
        except GeneratorExit:
            seen.was_stranded = True
            raise

    def listen(event):
        seen.text += getattr(event, "text", "")

    async def hold(lock):
        async with lock:
            await trio.sleep(seconds)

    async def attempt():
        transport, url = Transport(), "http://127.0.0.1/v1"
        target = Target(profile="p", protocol=CHAT, endpoint=url, model="m", silence_seconds=1)
        server = httpx2.MockTransport(lambda _: httpx2.Response(200, content=body()))
        async with httpx2.AsyncClient(transport=server) as client, trio.open_nursery() as others:
            transport.client_for = lambda endpoint: client
            others.start_soon(hold, transport.crowd.turn)
            with trio.move_on_after(cancelled_after):
                seen.result = await transport.attempt(target, {}, listen)
            seen.seconds = trio.current_time()

    trio.run(attempt, clock=MockClock(autojump_threshold=0))
    return seen


def test_waiting_behind_other_replies_loses_no_text_and_is_not_the_providers_silence():
    seen = kept_waiting(10)
    assert (seen.text, type(seen.result), seen.seconds) == ("abc", Finished, 11)


def test_a_reply_that_is_cancelled_while_it_waits_ends_at_its_next_read():
    seen = kept_waiting(10, cancelled_after=5)
    assert (seen.text, seen.result, seen.was_stranded, seen.seconds) == ("a", None, False, 5)


def streamed_together(replies, read_seconds=0):
    """When each reply's deltas were heard. They are sent 10 ms apart, for a second."""
    texts = [f"{number} " for number in range(100)]
    heard = [[] for _ in range(replies)]

    async def body():
        began = trio.current_time()
        for number, text in enumerate(texts):
            if (due := began + number * 0.01) > trio.current_time():
                await trio.sleep_until(due)
            elif read_seconds:
                await trio.sleep(read_seconds)
            yield b'data: {"choices":[{"delta":{"content":"%b"}}]}\n\n' % text.encode()
        yield b'data: {"choices":[{"delta":{},"finish_reason":"stop"}]}\n\n'

    async def attempt(transport, own):
        target = Target(profile="p", protocol=CHAT, endpoint="http://127.0.0.1/v1", model="m")
        await transport.attempt(target, {}, lambda e: own.append((trio.current_time(), e.text)))

    async def attempt_all():
        transport = Transport()
        server = httpx2.MockTransport(lambda _: httpx2.Response(200, content=body()))
        async with httpx2.AsyncClient(transport=server) as client, trio.open_nursery() as nursery:
            transport.client_for = lambda endpoint: client
            for own in heard:
                nursery.start_soon(attempt, transport, own)
        return transport.crowd.size

    assert trio.run(attempt_all, clock=MockClock(autojump_threshold=0)) == 0
    assert {"".join(text for _, text in own) for own in heard} == {"".join(texts)}
    return [[at for at, _ in own] for own in heard]


def test_a_reply_is_read_as_it_comes_when_alone_and_in_batches_in_a_crowd():
    assert len(set(*streamed_together(1))) == 100
    assert max(len(set(times)) for times in streamed_together(75)) < 45


def test_a_reply_in_a_crowd_keeps_up_though_each_read_takes_a_while():
    assert max(times[-1] for times in streamed_together(75, read_seconds=0.002)) < 1.4
