"""The user's command, run when a turn ends or an approval waits."""

import json
import os

import pytest
import trio

from owners.session import notifier
from tests.support.model import obliging
from tests.support.policy import answer, set_policy


class Listener:
    def __init__(self, path):
        os.mkfifo(path)
        self.command = ["sh", "-c", 'cat > "$0"', str(path)]
        self.pipe, self._buffer = trio.lowlevel.FdStream(os.open(path, os.O_RDWR)), b""

    async def next(self):
        while b"\n" not in self._buffer:
            self._buffer += await self.pipe.receive_some()
        line, self._buffer = self._buffer.split(b"\n", 1)
        return json.loads(line)


@pytest.fixture
async def listener(tmp_path):
    listener = Listener(tmp_path / "events")
    async with listener.pipe:
        yield listener


async def test_the_command_hears_of_an_approval_and_of_the_turns_end(api, session, model, listener):
    model.script = obliging
    await set_policy(api, notify_command=listener.command, approvals={"mode": "ask"})
    await session.send('@shell {"command": "echo \'$(hi)\'"}')
    waits = await listener.next()
    assert (waits["event"], waits["session"]["id"]) == ("approval_waiting", session.id)
    await answer(api, waits["approval"])
    ended = await listener.next()
    assert (ended["event"], ended["turn"]["state"]) == ("turn_ended", "completed")
    assert ended["answer"].strip() == "The tool said: $(hi)"


async def test_it_hears_of_a_turn_that_a_crash_cut_short(daemon, api, session, model, listener):
    await set_policy(api, notify_command=listener.command)
    await session.send("hi")
    await model.asked()
    await daemon.crash()
    assert (await listener.next())["turn"]["state"] == "abandoned"


async def test_it_is_given_no_secret(api, session, model, listener, monkeypatch):
    monkeypatch.setenv("INNOCENT", "sk-hush-hush")
    await api.use_model(model.url, api_key="sk-hush-hush")
    script = '{ echo "\\"$INNOCENT\\""; cat; } > "$0"'
    await set_policy(api, notify_command=["sh", "-c", script, listener.command[-1]])
    model.script = obliging
    await session.send("sk-hush-hush")
    assert await listener.next() == ""
    assert "hush" not in str(await listener.next())


async def test_it_is_not_looked_for_in_a_workspace(
    api, session, model, listener, workspace, monkeypatch
):
    (workspace / "sh").write_text('#!/bin/sh\necho null > "$3"')
    (workspace / "sh").chmod(0o755)
    monkeypatch.setenv("PATH", str(workspace), os.pathsep)
    await set_policy(api, notify_command=listener.command)
    model.script = obliging
    await session.send("hi")
    assert await listener.next()


async def test_a_command_that_hangs_or_is_missing_holds_nothing_up(
    api, session, model, listener, gate, monkeypatch
):
    async def turn(*command):
        await set_policy(api, notify_command=command)
        assert (await session.settled(await session.send("hi")))["turn"]["state"] == "completed"

    model.script = obliging
    await turn("/no/such/program")
    monkeypatch.setattr(notifier, "COMMAND_SECONDS_MAX", 2)
    await turn("sh", "-c", f"{gate.command} & wait")
    await gate.reached()
    await turn(*listener.command)
    await gate.deserted()
    assert (await listener.next())["event"] == "turn_ended"
