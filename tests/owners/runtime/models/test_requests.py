"""What a request asks for beyond its prompt, and what becomes of that when a server refuses."""

import pytest

from tests.owners.session.test_attachments import picture, send
from tests.support import model_hosts as hosts
from tests.support.model import PROFILES, images_in, obliging
from tests.support.model_rules import require

pytestmark = pytest.mark.usefixtures("quick_retries")

CLAUDE = "anthropic/claude-sonnet-5.5"
SONNET = "claude-sonnet-5-5"
ECHO = '@shell {"command": "echo a"}'
OPENAIS = ("chat", "responses")


@pytest.fixture
def start(api, model, workspace):
    async def start(protocol, **profile):
        model.script = obliging
        await api.use_model(model.url, **PROFILES[protocol], **profile)
        return await api.create(workspace)

    return start


async def say(session, text="hi"):
    turn = (await session.settled(await session.send(text)))["turn"]
    assert (turn["state"], turn["outcome"]) == ("completed", None)


# Caching


@pytest.mark.parametrize("protocol", OPENAIS)
async def test_each_session_has_a_cache_key_that_outlasts_a_restart(daemon, start, model, protocol):
    session = await start(protocol)
    await say(session, ECHO)
    await daemon.restart()
    await say(session)
    await say(await start(protocol))
    *own, other = (request.body["prompt_cache_key"] for request in model.requests)
    assert len(own) == 3 and len(set(own)) == 1 and other not in own


@pytest.mark.parametrize("protocol", PROFILES)
async def test_claude_behind_a_gateway_is_cached_and_kept_on_one_host(start, model, protocol):
    await say(await start(protocol, model=CLAUDE), ECHO)
    first, second = model.requests
    for request in model.requests:
        marked = request.cacheable[-1] if protocol == "messages" else request.body
        assert marked["cache_control"] == {"type": "ephemeral"}
    assert first.body["session_id"] == second.body["session_id"]
    assert second.messages[: len(first.messages)] == first.messages


@pytest.mark.parametrize(
    ("protocol", "field", "kept"),
    [
        ("chat", "prompt_cache_key", "cache_control"),
        ("chat", "session_id", "cache_control"),
        ("chat", "cache_control", "prompt_cache_key"),
        ("responses", "prompt_cache_key", "cache_control"),
        ("responses", "summary", "prompt_cache_key"),
        ("messages", "session_id", "cache_control"),
        ("messages", "eager_input_streaming", "cache_control"),
        ("messages", "thinking", "cache_control"),
    ],
)
async def test_a_field_that_a_server_lacks_costs_one_request(start, model, protocol, field, kept):
    name = "reasoning.summary" if field == "summary" else field
    model.rules = [hosts.lacks(field, f"{name}: Extra inputs are not permitted")]
    for _ in range(2):
        await say(await start(protocol, model=CLAUDE))
    assert len(model.requests) == 3 and kept in str(model.requests[-1].body)


@pytest.mark.parametrize(
    ("protocol", "field"),
    [("chat", "prompt_cache_key"), ("responses", "reasoning"), ("messages", "thinking")],
)
async def test_a_server_need_not_say_which_field_it_lacks(start, model, protocol, field):
    model.rules = [hosts.lacks(field, "Invalid API parameter")]
    session = await start(protocol, model=SONNET if protocol == "messages" else "scripted")
    await session.settled(await send(session, "look", picture()))
    await say(session)
    assert len(model.requests) == 3 and images_in(model.requests[1].messages[1])


async def test_caching_is_not_given_up_for_a_refusal_that_had_another_cause(start, model):
    def blind(request):
        require(not any(map(images_in, request.messages)), "Invalid API parameter")

    model.rules, session = [blind], await start("chat", model=CLAUDE)
    await session.settled(await send(session, "look", picture()))
    await say(session)
    assert "cache_control" in model.requests[-1].body

    model.script = None
    await session.send("again")
    request = await model.asked()
    model.script = obliging
    await request.refuse(400, "Invalid API parameter")
    await session.idle()
    await say(session)
    assert "cache_control" in model.requests[-1].body


# Long calls


async def test_a_call_is_heard_while_claude_still_writes_it(start, model):
    session, model.script = await start("messages"), None
    async with session.watch() as watch:
        await session.send("hi")
        request = await model.asked()
        assert all(tool.get("eager_input_streaming") for tool in request.body["tools"])
        await request.begin_call("write", '{"path": "a", "content": "It begins', "a")
        await watch.until("tool_progress", lambda data: "It begins" in str(data))


@pytest.mark.parametrize("arguments", ['{"path": "a", "content": "b"c"}', '{"path": "a", "con'])
async def test_a_call_that_the_provider_did_not_check_is_not_run_unless_valid(
    start, model, workspace, arguments
):
    session, model.script = await start("messages"), None
    await session.send("hi")
    request = await model.asked()
    await request.begin_call("write", arguments, "a")
    await request.finish("tool_calls")
    assert "cut or invalid" in (await model.asked()).said("tool")[0]
    assert not (workspace / "a").exists()


@pytest.mark.parametrize("code", ["tool_use_failed", "output_parse_failed"])
@pytest.mark.parametrize("place", ["body", "stream"])
async def test_a_call_that_the_provider_could_not_read_is_asked_for_again(
    start, model, place, code
):
    session, model.script = await start("chat"), None
    input_id = await send(session, "look", picture())
    request = await model.asked()
    model.script = obliging
    error = {"message": "Failed to call a function.", "type": "invalid_request_error", "code": code}
    if place == "body":
        await request.respond(400, {"error": error}, {"x-should-retry": "false"})
    else:
        await request.frames({"error": error | {"status_code": 400}})
        await request.end()
    assert (await session.settled(input_id))["turn"]["state"] == "completed"
    assert model.requests[1].body == request.body


# Thinking


@pytest.mark.parametrize(("protocol", "name"), [("responses", "gpt-5.5"), ("messages", SONNET)])
async def test_thinking_is_shown_though_no_effort_is_set(start, model, protocol, name):
    async def thoughtful(request):
        await request.think("A greeting.")
        await request.answer("Hello.")

    session, model.script = await start(protocol, model=name), thoughtful
    await say(session)
    assert ("thinking", "A greeting.") in await session.transcript()
    assert model.requests[0].effort is None


@pytest.mark.parametrize("name", ["claude-opus-4-8", "anthropic/claude-sonnet-4.6", "qwen3"])
async def test_a_model_that_does_not_think_unasked_is_not_made_to(start, model, name):
    await say(await start("messages", model=name))
    assert "thinking" not in model.requests[0].body


@pytest.mark.parametrize("protocol", PROFILES)
@pytest.mark.parametrize(
    ("wanted", "levels", "nearest"),
    [
        ("none", "low medium high", "low"),
        ("minimal", "none low medium high", "low"),
        ("low", "none high", "high"),
        ("xhigh", "low medium high max", "high"),
        ("max", "low medium high", "high"),
        ("high", "none", None),
    ],
)
async def test_an_effort_that_the_model_lacks_gives_way_to_the_nearest(
    start, model, protocol, wanted, levels, nearest
):
    model.rules = [hosts.efforts(*levels.split())]
    session = await start(protocol, effort=wanted)
    await say(session)
    sent = len(model.requests)
    await say(session)
    assert [request.effort for request in model.requests[sent - 1 :]] == [nearest, nearest]


async def test_a_claude_that_cannot_disable_thinking_may_still_do_without(start, model):
    model.rules = [hosts.thinks_between_tools]
    await say(await start("messages", effort="none"))
    assert model.requests[-1].body["thinking"] == {"type": "between_tools"}


@pytest.mark.parametrize(
    "words",
    ["Unsupported parameter: '{}'", "Extra inputs are not permitted: {}, input: 'high'"],
)
async def test_a_server_with_no_efforts_is_not_offered_each_in_turn(start, model, words):
    model.rules = [hosts.lacks("reasoning_effort", words)]
    await say(await start("chat", effort="high"))
    assert [request.effort for request in model.requests] == ["high", None]
