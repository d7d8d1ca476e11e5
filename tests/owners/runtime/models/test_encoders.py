"""From a transcript to the request of each protocol."""

import re

import orjson
import pytest
from attrs import evolve, frozen

from owners.runtime.models.projection import Prompt, project
from owners.runtime.models.protocols import cache_marks, encode
from owners.runtime.models.target import Target
from owners.settings.providers import DEFAULT_ENDPOINTS
from owners.tools.declaration import Tool
from store.tables.conversation import Attachment, Call, Detail, Entry
from store.tables.images import Image


@frozen
class NoArguments:
    pass


CHAT, RESPONSES, ANTHROPIC = TARGETS = [
    Target(profile="p", protocol=protocol, endpoint=endpoint, model="m", effort="high")
    for protocol, endpoint in DEFAULT_ENDPOINTS.items()
]
TOOL = Tool("f", "Does it.", "unknown", NoArguments, None)
IMAGE = Image("i", "image/png", 1, 1, 3)
IMAGES = (Attachment(IMAGE, IMAGE),)
USER = Entry("user", "hi")
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.protocol)


def own(target, entry, **private):
    return evolve(entry, detail=evolve(entry.detail, private=private, producer=target.identity))


def exchange(key, native_id="c", arguments="{}", output="out", **detail):
    call = Call("f", native_id, key)
    result = Entry("tool_result", output, Detail(call, **{"status": "ok"} | detail))
    return Entry("tool_call", arguments, Detail(call)), result


CALL, RESULT = exchange("1")
THOUGHT, SPEECH = Entry("thinking", "Hm"), Entry("assistant", "So")


def prompt(target, rows, avoid=frozenset()):
    transcript = [
        evolve(entry, position=position, part=part)
        for position, row in enumerate(rows, 1)
        for part, entry in enumerate(row if isinstance(row, list) else [row])
    ]
    return Prompt(
        system="Be good.",
        conversation=project(transcript, target.identity, avoid),
        pictures={"i": b"png"},
        tools=[TOOL],
        output_tokens_max=8000,
    )


def request(target, *rows, avoid=""):
    avoid = frozenset(avoid.split())
    return orjson.loads(orjson.dumps(encode(target, prompt(target, rows, avoid), avoid)))


def history(target, *rows, avoid=""):
    body = request(target, *rows, avoid=avoid)
    return body.get("messages") or body["input"]


def kinds(message):
    return [block["type"] for block in message["content"]]


def test_identity_follows_the_account_and_the_model_but_not_the_profile():
    assert evolve(CHAT, profile="other", effort="low").identity == CHAT.identity
    others = [evolve(CHAT, api_key="sk-hush"), evolve(CHAT, model="n"), RESPONSES, CHAT]
    assert len({target.identity for target in others}) == len(others)
    assert "sk-hush" not in repr(others)


@pytest.mark.parametrize("endpoint", ["http://h/a", "http://h/a/", "http://h/a/v1/"])
def test_an_anthropic_endpoint_may_leave_out_its_version(endpoint):
    assert evolve(ANTHROPIC, endpoint=endpoint).url("/models") == "http://h/a/v1/models"


@each_target
def test_a_longer_history_starts_with_the_same_items(target):
    rows = [SPEECH, SPEECH, USER, [SPEECH, CALL], RESULT, *exchange("2"), SPEECH, USER]
    whole = history(target, *rows, avoid="cache_marks")
    for end in (1, 3, 5, 7):
        start = history(target, *rows[:end], avoid="cache_marks")
        assert start == whole[: len(start)]


@each_target
def test_a_request_with_no_tools_names_none(target):
    assert "tools" not in encode(target, evolve(prompt(target, [USER]), tools=[]))


@each_target
def test_reasoning_goes_only_to_its_producer_and_never_alone(target):
    thought = own(target, THOUGHT, field="reasoning_content", signature="Hm")
    assert "Hm" in str(history(target, USER, [thought, SPEECH], USER))
    for body in (
        history(evolve(target, api_key="another"), USER, [thought, SPEECH], USER),
        history(target, USER, [thought, SPEECH], USER, avoid="reasoning"),
        history(target, USER, [THOUGHT, SPEECH], USER),
        history(target, USER, [SPEECH, thought], USER),
        history(target, USER, thought, USER),
    ):
        assert "Hm" not in str(body)


@each_target
def test_refused_images_leave_a_placeholder(target):
    rows = [Entry("user", "", Detail(images=IMAGES)), *exchange("1", images=IMAGES)]
    assert str(history(target, *rows)).count("cG5n") == 2
    without = str(history(target, *rows, avoid="images"))
    assert "cG5n" not in without and without.count("An image was here") == 2


@pytest.mark.parametrize(
    ("avoid", "legal"), [("", r"[\w-]{1,40}"), ("long_call_ids", "[a-z0-9]{9}")]
)
def test_call_ids_are_legal_unique_and_paired(avoid, legal):
    ids = ["creche_2", "read.file:0", "read.file:0", "x" * 53, "x" * 54, ""]
    calls = [exchange(str(key), native_id)[0] for key, native_id in enumerate(ids)]
    _, _, reply, *results = history(CHAT, USER, calls, avoid=avoid)
    sent = [call["id"] for call in reply["tool_calls"]]
    assert sent == [result["tool_call_id"] for result in results]
    assert len(set(sent)) == len(ids) and all(re.fullmatch(legal, id) for id in sent)


@each_target
@pytest.mark.parametrize(
    "arguments", ["", '{"code": "pri', "[]", '{"n": 1e999}', f'{{"n": {9**40}}}']
)
def test_any_arguments_can_be_sent_back(target, arguments):
    assert "pri" not in str(history(target, USER, *exchange("1", arguments=arguments)))


def test_chat_sends_private_fields_back_unchanged():
    details, extra = [{"type": "reasoning.encrypted", "data": "x"}], {"google": {"s": "x"}}
    thought = own(CHAT, THOUGHT, field="reasoning_content", reasoning_details=details)
    reply = history(CHAT, USER, [thought, own(CHAT, CALL, extra_content=extra)], RESULT)[2]
    assert (reply["reasoning_content"], reply["reasoning_details"]) == ("Hm", details)
    assert reply["tool_calls"][0]["extra_content"] == extra


def test_chat_can_give_every_reply_some_reasoning():
    messages = history(CHAT, USER, SPEECH, USER, CALL, RESULT, avoid="unreasoned_calls")
    assert [m.get("reasoning_content") for m in messages if m["role"] == "assistant"] == [" ", " "]


@pytest.mark.parametrize("effort", [None, "high"])
def test_chat_can_turn_reasoning_off_for_the_sake_of_tools(effort):
    body = request(evolve(CHAT, effort=effort), USER, avoid="reasoning_with_tools")
    assert body["reasoning_effort"] == "none"


def test_chat_can_make_roles_alternate():
    messages = history(CHAT, USER, USER, CALL, RESULT, USER, avoid="repeated_roles")
    roles = [message["role"] for message in messages]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert history(CHAT, USER, avoid="system_role") == [
        {"role": "user", "content": "Be good.\n\nhi"}
    ]


def test_responses_sends_item_ids_only_with_their_reasoning():
    thought = own(RESPONSES, THOUGHT, id="rs_1", summary=[], encrypted_content="sealed")
    speech = own(RESPONSES, SPEECH, id="msg_1", phase="commentary")
    call = own(RESPONSES, CALL, id="fc_1")
    body = request(RESPONSES, USER, [thought, speech, call], RESULT)
    assert [item.get("id") for item in body["input"]] == [None, "rs_1", "msg_1", "fc_1", None]
    assert (body["store"], body["tools"][0]["strict"]) == (False, False)
    items = history(RESPONSES, USER, [speech, call], RESULT)
    assert not any("id" in item for item in items) and items[1]["phase"] == "commentary"


def test_anthropic_replays_blocks_in_order_and_puts_results_first():
    signed = own(ANTHROPIC, THOUGHT, signature="one")
    redacted = own(ANTHROPIC, Entry("thinking"), data="two")
    call, result = exchange("1", output="\n", images=IMAGES)
    reply = [signed, SPEECH, Entry("assistant", "\n"), redacted, call]
    first, second, third = history(ANTHROPIC, USER, USER, reply, USER, result)
    assert kinds(first) == ["text", "text"]
    assert kinds(second) == ["thinking", "text", "redacted_thinking", "tool_use"]
    assert second["content"][0] == {"type": "thinking", "thinking": "Hm", "signature": "one"}
    assert kinds(third) == ["tool_result", "text"]
    assert kinds(third["content"][0]) == ["text", "image"]


@pytest.mark.parametrize("rows", [[], [USER], [SPEECH, SPEECH], [USER, USER, CALL, RESULT, SPEECH]])
def test_anthropic_turns_alternate_and_are_marked_where_the_record_says(rows):
    body = request(ANTHROPIC, *rows)
    roles = [message["role"] for message in body["messages"]]
    assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
    marks = cache_marks(ANTHROPIC, prompt(ANTHROPIC, rows))
    assert str(body).count("cache_control") == len(marks) <= 4
    assert marks[-1] == {"through": "input", "index": len(roles) - 1, "ttl_seconds": 300}


def test_anthropic_thinks_on_a_budget_only_in_a_tool_loop_that_opened_with_a_thought():
    def thinking(*rows):
        return request(ANTHROPIC, *rows, avoid="adaptive_thinking").get("thinking")

    signed = own(ANTHROPIC, THOUGHT, signature="s")
    budget = {"type": "enabled", "budget_tokens": 4000}
    assert thinking(USER, [signed, CALL], RESULT, *exchange("2")) == budget
    assert thinking(USER, CALL, RESULT, SPEECH, USER) == budget
    assert thinking(USER, CALL, RESULT) is None


@pytest.mark.parametrize(
    ("target", "feature", "words"),
    [
        (CHAT, "stream_options", "include_usage"),
        (CHAT, "effort", "reasoning_effort"),
        (CHAT, "max_completion_tokens", "max_completion_tokens"),
        (CHAT, "output_cap", "8000"),
        (RESPONSES, "encrypted_content", "include"),
        (RESPONSES, "reasoning_summary", "summary"),
        (RESPONSES, "effort", "effort"),
        (RESPONSES, "output_cap", "8000"),
        (ANTHROPIC, "adaptive_thinking", "adaptive"),
        (ANTHROPIC, "effort", "output_config"),
        (ANTHROPIC, "thinking", "thinking"),
        (ANTHROPIC, "cache_marks", "cache_control"),
        (ANTHROPIC, "output_cap", "8000"),
    ],
)
def test_an_avoided_feature_is_left_out(target, feature, words):
    assert words in str(request(target, USER))
    assert words not in str(request(target, USER, avoid=feature))
