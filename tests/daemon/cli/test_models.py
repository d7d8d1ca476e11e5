"""What `creche run` says of compaction, limits, totals and a provider's failures."""

import re
import signal

import pytest

from daemon.cli.render.wording import RESUMES_BY_ITSELF
from tests.support.api import Api, Session
from tests.support.cli import delegating
from tests.support.model import PROFILES

LONG_WAIT = {"retry-after": str(51 * 3600 + 1800)}


@pytest.mark.parametrize(("name", "cost"), [("scripted", ""), ("gpt-4o", " · $0.0325")])
async def test_a_run_ends_with_its_tokens_and_any_known_cost(creche, api, model, name, cost):
    run = await creche.start("run", "-m", name, "hi")
    request = await model.asked()
    await request.text("Hello")
    await request.finish(usage={"prompt_tokens": 9000, "completion_tokens": 1000})
    assert (await run.ended()).err.endswith(f"\nUsed so far: 9,000 tokens in, 1,000 out{cost}\n")


async def test_a_compaction_is_one_line_and_its_summary_is_not_speech(creche, api, model):
    model.script = lambda request: request.answer("word " * 4000)
    first = await creche("run", "one")
    model.script = None
    run = await creche.start("run", "-s", first.session_id, "two")
    await (await model.asked()).refuse(400, "Too long", code="context_length_exceeded")
    await (await model.asked()).answer("The gist.")
    await (await model.asked()).answer("Done.")
    await run.ended()
    assert (run.status, run.out) == (0, "Done.\n") and "gist" not in run.err
    assert len(re.findall(r"(?m)^Compacted .* from [\d,]+ to [\d,]+ tokens.$", run.err)) == 1


async def test_reasoning_with_no_words_is_not_shown(creche, api, model):
    await api.use_model(model.url, **PROFILES["messages"])
    run = await creche.start("run", "hi")
    request = await model.asked()
    await request.think("")
    await request.answer("Hello")
    assert (await run.ended()).progress.splitlines()[1:] == ["Hello"]


@pytest.mark.parametrize("has_children", [False, True])
async def test_a_usage_limit_is_shown_once_and_followed_across_a_restart(
    creche, api, daemon, model, has_children
):
    if has_children:
        run = await delegating(creche, model, "a")
        await (await model.asked("a")).answer("done")
    else:
        run = await creche.start("run", "boss")
    await (await model.asked("boss")).refuse(429, "Spent", LONG_WAIT)
    await run.says(RESUMES_BY_ITSELF)
    await daemon.stop()
    await run.says("has gone")
    daemon.clock.offset_ms += 3 * 24 * 3600_000
    await daemon.start()
    await (await model.asked("boss")).answer("At last.")
    await run.ended()
    assert (run.status, run.out, run.err.count("Spent")) == (0, "At last.\n", 1)
    assert "(in 2 d 3 h)" in run.err and "Retrying" not in run.err


async def test_a_usage_limit_outlasts_a_crash_until_ctrl_c(creche, model):
    run = await creche.start("run", "hi", OPENAI_BASE_URL=model.url)
    await (await model.asked()).refuse(429, "Spent", LONG_WAIT)
    await run.says(RESUMES_BY_ITSELF)
    await Session(Api(creche.home.root), run.session_id).read()  # by when the wait is stored
    creche.signal_daemon(signal.SIGKILL)
    await run.says("The daemon is back")
    run.ctrl_c()
    await run.ended()
    assert (run.status, run.err.count("Spent"), len(model.requests)) == (130, 1, 1)


async def test_a_childs_usage_limit_is_explained_too(creche, api, model):
    run = await delegating(creche, model, "a")
    await (await model.asked("a")).refuse(429, "Spent", LONG_WAIT)
    await run.says(RESUMES_BY_ITSELF)
    assert "[a] Usage limit." in run.err


@pytest.mark.parametrize(
    ("status", "message", "advised"),
    [
        (401, "No", {"--key-stdin"}),
        (402, "No", {"--key-stdin", "Add credit"}),
        (404, "No", {"-m MODEL", '"endpoint"'}),
        (400, "scripted is not a valid model", {"-m MODEL"}),
        (308, "No", {'"endpoint"'}),
        (400, "The prompt is too long", {"-m MODEL", "larger context"}),
        (429, "No", set()),
        (503, "No", set()),
    ],
)
async def test_advice_fits_the_failure(creche, api, model, quick_retries, status, message, advised):
    model.script = lambda request: request.refuse(status, message)
    run = await creche("run", "hi")
    known = ("--key-stdin", "Add credit", "-m MODEL", '"endpoint"', "larger context")
    assert run.status == 1 and {words for words in known if words in run.err} == advised
