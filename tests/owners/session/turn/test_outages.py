"""A provider that is down is waited for."""

import socket

import pytest
import trio

from owners.runtime.models import failures, outages
from owners.session.turn import waiting as waits
from tests.support.model import obliging
from tests.support.policy import set_policy

HOUR_MS = 3600 * 1000


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    """The long waits are as they are, and end when a test moves the clock."""
    monkeypatch.setattr(failures, "FIRST_RETRY_SECONDS", 0.001)
    monkeypatch.setattr(waits, "LOOK_AGAIN_SECONDS", 0.01)


async def down(request):
    await request.refuse(503, "Down.")


def only(name):
    return lambda request: (obliging if request.body["model"] == name else down)(request)


async def waiting(session):
    def is_waiting(read):
        return (read["status"]["blocking_reason"] or {}).get("code") == "outage"

    return (await session.until(is_waiting))["status"]["blocking_reason"]["detail"]


async def ending(session, input_id):
    return (await session.settled(input_id))["turn"]


async def test_the_work_finishes_when_it_is_back_even_after_a_crash(daemon, session, model):
    model.script, sent = down, await session.send("hi")
    assert "Trying again until" in await waiting(session)
    await daemon.crash()
    assert "Down." in await waiting(session) and len(model.requests) == failures.ATTEMPTS_MAX
    model.script, daemon.clock.offset_ms = obliging, HOUR_MS
    assert (await ending(session, sent))["state"] == "completed"
    assert await session.transcript() == [("user", "hi"), ("assistant", "You said: hi")]


async def test_it_fails_after_a_day_in_all_or_at_an_interrupt(daemon, session, model):
    model.script, sent = down, await session.send("hi")
    await waiting(session)
    await daemon.restart()
    await waiting(session)
    daemon.clock.offset_ms = 25 * HOUR_MS
    turn = await ending(session, sent)
    assert turn["state"] == "failed" and "has been failing since" in turn["outcome"]["detail"]
    daemon.clock.offset_ms, sent = 0, await session.send()
    await waiting(session)
    await session.interrupt()
    assert (await ending(session, sent))["state"] == "interrupted"


@pytest.mark.parametrize("what", ["model", "profile"])
async def test_another_model_is_tried_at_once(api, session, model, what):
    model.script, sent = down, await session.send("hi")
    await waiting(session)
    model.script = obliging
    if what == "model":
        assert (await session.patch({"model": "other"})).status == 200
    else:
        await api.use_model(model.url, api_key="another-key")
    with trio.fail_after(outages.FIRST_WAIT_MS / 2000):  # the soonest that its own wait could end
        assert (await ending(session, sent))["state"] == "completed"


async def test_an_endpoint_that_never_answered_fails_soon_and_so_can_any(api, session, model):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        await api.use_model(f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
        turn = await ending(session, await session.send("hi"))
    assert turn["outcome"]["code"] == "provider_unreachable"
    await api.use_model(model.url)
    await set_policy(api, outage_seconds=0)
    model.script = down
    assert (await ending(session, await session.send()))["state"] == "failed"


async def test_a_fallback_stands_in_on_record_and_its_failure_ends_no_wait(
    daemon, creche, api, session, model
):
    spare = {"extension": "openai", "endpoint": model.url, "model": "spare"}
    await api.patch_settings("providers", {"profiles": {"spare": spare}})
    assert "no other profile" in (await creche("provider", "fallback", "test", "typo")).err
    await creche("provider", "fallback", "test", "spare")
    model.script = only("spare")
    assert (await ending(session, await session.send("hi")))["state"] == "completed"
    [note] = [text for kind, text in await session.transcript() if kind == "note"]
    assert note.startswith("The fallback profile spare, with spare, takes over.")
    assert (await session.read())["provider_profile"] == "test"

    async def worse(request):
        await request.refuse(401 if request.body["model"] == "spare" else 503, "No.")

    model.script, sent = worse, await session.send("again")
    assert "Its fallback failed too" in await waiting(session)
    model.script, daemon.clock.offset_ms = only("scripted"), HOUR_MS
    assert (await ending(session, sent))["state"] == "completed"


@pytest.mark.parametrize("count", [8, pytest.param(200, marks=pytest.mark.slow)])
async def test_many_sessions_ask_no_more_often_than_one_and_all_finish(
    daemon, api, model, workspace, count, monkeypatch
):
    monkeypatch.setattr(waits, "LOOK_AGAIN_SECONDS", count / 400)
    model.script, sessions = down, [await api.create(workspace) for _ in range(count)]
    sent = [await session.send("hi") for session in sessions]
    for session in sessions:
        await waiting(session)
    before = len(model.requests)
    assert before < count + 2 * failures.ATTEMPTS_MAX
    for minutes in range(1, 6):
        asked, daemon.clock.offset_ms = len(model.requests), minutes * 61_000
        while len(model.requests) == asked:
            await api.get("/server")
        for session in sessions[:20]:
            await waiting(session)
    assert len(model.requests) - before <= 10
    model.script = obliging
    while any(row["outstanding"] for row in (await api.get("/sessions", limit=200))["items"]):
        daemon.clock.offset_ms += 10_000
    for session, input_id in zip(sessions, sent, strict=True):
        assert (await session.input(input_id))["turn"]["state"] == "completed"


def test_waits_grow_to_a_cap_unless_each_try_is_paid_for():
    assert {outages.wait_ms(HOUR_MS) <= outages.WAIT_MS_MAX for _ in range(50)} == {True}
    assert len({outages.wait_ms(0) for _ in range(50)}) > 1
    assert outages.wait_ms(HOUR_MS, was_paid_for=True) >= HOUR_MS / 2


async def test_run_says_why_it_waits_and_follows_to_the_answer(daemon, creche, api, model):
    model.script, run = down, await creche.start("run", "hi")
    await run.says("The provider is down. Trying again until")
    model.script, daemon.clock.offset_ms = obliging, HOUR_MS
    await run.ended()
    assert (run.status, run.out) == (0, "You said: hi\n")


async def test_those_that_get_no_turn_to_ask_still_fail_in_time(daemon, api, model, workspace):
    await set_policy(api, outage_seconds=300)
    model.script, sessions = down, [await api.create(workspace) for _ in range(3)]
    sent = [await session.send("hi") for session in sessions]
    for session in sessions:
        await waiting(session)
    asked, daemon.clock.offset_ms = len(model.requests), 301_000
    for session, input_id in zip(sessions, sent, strict=True):
        assert (await ending(session, input_id))["state"] == "failed"
    assert len(model.requests) == asked + 1


async def test_a_key_that_changed_while_the_daemon_was_down_ends_the_wait(
    daemon, session, model, home
):
    sent = await session.send("hi")
    await (await model.asked()).refuse(429, "Later.", {"retry-after": "99999"})
    await session.until(lambda read: read["status"]["blocking_reason"])
    await daemon.stop()
    (home / "creds.json").write_text('{"providers": {"test": {"api_key": "another-key"}}}')
    model.script = obliging
    await daemon.start()
    assert (await ending(session, sent))["state"] == "completed"
