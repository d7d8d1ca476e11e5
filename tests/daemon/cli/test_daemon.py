"""Finding, starting and stopping the daemon, and riding out its restarts."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import trio

from daemon.cli.autostart import RESTARTS_MAX
from tests.support.api import Api
from tests.support.daemons import ROOT, environment
from tests.support.model import obliging

HOLD_THE_LOCK = """
import fcntl, os, sys
lock = open(sys.argv[1], "w")
fcntl.flock(lock, fcntl.LOCK_EX)
print(os.getpid(), "stranger", file=lock, flush=True)
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def bystander():
    """A port that is not the daemon's. Nothing may connect to it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def write_record(home, url, **more):
    record = {"url": url, "token": "t" * 40, "pid": 0, "instance_id": "stranger", "protocol": 3}
    (home / "daemon.json").write_text(json.dumps(record | more))


async def waiting_run(creche, api, model, workspace):
    """A run whose input is stored, and waits behind somebody else's turn."""
    await api.use_model(model.url)
    session = await api.create(workspace)
    await session.send("theirs")
    await (await model.asked()).text("Their answer")
    run = await creche.start("run", "-s", session.id, "ours")
    await run.says("Their answer")
    model.script = obliging
    return run


async def test_status_and_stop_start_nothing(creche, home):
    status, report = await creche("status"), await creche("status", "--json")
    assert status.status == 1 and "not running" in status.out
    assert report.status == 1 and json.loads(report.out)["running"] is False
    assert (await creche("stop")).status == 0
    assert (await creche("--version")).out.startswith("creche")
    assert not home.exists()


async def test_status_describes_the_daemon_and_stop_waits_for_it(creche, spawned):
    api = await spawned.start()
    status, report = await creche("status"), await creche("status", "--json")
    assert status.status == 0 and api.record["url"] in status.out
    assert json.loads(report.out)["pid"] == spawned.process.pid
    assert api.record["token"] not in status.out + report.out
    assert (await creche("stop")).status == 0 and not creche.home.is_locked()
    assert await spawned.wait() == 0


async def test_two_runs_at_once_on_a_cold_home_both_work(creche, model, home):
    model.script = obliging
    runs = [await creche.start("run", word, OPENAI_BASE_URL=model.url) for word in ("a", "b")]
    assert [(await run.ended()).out for run in runs] == ["You said: a\n", "You said: b\n"]
    assert list((await Api(home).get("/settings"))["providers"]["profiles"]) == ["openai"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_the_daemon_is_detached_and_has_no_key_or_workspace(creche, model):
    model.script, path = obliging, os.pathsep.join([str(ROOT), ".", "", "src"])
    variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-hush", "PYTHONPATH": path}
    await creche("run", "hi", ANTHROPIC_API_KEY="sk-hush-too", **variables)
    pid = creche.home.live_record().pid
    inherited = await trio.Path(f"/proc/{pid}/environ").read_text()
    assert "sk-hush" not in inherited and f"PYTHONPATH={ROOT}" in inherited.split("\0")
    assert os.getsid(pid) == pid and os.readlink(f"/proc/{pid}/cwd") == "/"


async def test_a_checkout_that_is_not_installed_can_start_its_daemon(creche, model, home):
    model.script = obliging
    variables = environment(home, OPENAI_BASE_URL=model.url, PYTHONPATH="")
    command = [sys.executable, "-m", "daemon", "run", "hi"]
    done = await trio.run_process(command, cwd=ROOT, env=variables, capture_stdout=True)
    assert done.stdout == b"You said: hi\n"


async def test_a_daemon_that_cannot_start_has_its_own_words_shown(creche, model, home):
    home.mkdir()
    (home / "daemon.key").write_text("short")
    run = await creche("run", "hi", OPENAI_BASE_URL=model.url)
    assert run.status == 1 and "daemon.key is damaged" in run.err


async def test_files_left_by_a_reboot_need_no_help(creche, model, home, bystander):
    model.script = obliging
    home.mkdir()
    namesake = await trio.lowlevel.open_process(["cat"], stdin=subprocess.PIPE)
    async with namesake.stdin:
        (home / "daemon.lock").write_text(f"{namesake.pid} stranger\n")
        write_record(home, bystander, pid=namesake.pid)
        assert ((await creche("status")).status, (await creche("stop")).status) == (1, 0)
        assert (await creche("run", "hi", OPENAI_BASE_URL=model.url)).status == 0
    assert await namesake.wait() == 0


@pytest.mark.parametrize("state", ["starting", "incompatible", "unresponsive"])
async def test_a_daemon_that_cannot_be_asked_is_still_stopped(creche, home, bystander, state):
    home.mkdir()
    stranger = await trio.lowlevel.open_process(
        [sys.executable, "-c", HOLD_THE_LOCK, home / "daemon.lock"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    async with stranger.stdin, stranger.stdout:
        await stranger.stdout.receive_some()
        with socket.create_server(("127.0.0.1", 0)) as deaf:
            if state == "incompatible":
                write_record(home, bystander, protocol=2)
                assert "protocol 2" in (await creche("run", "hi")).err
            elif state == "unresponsive":
                write_record(home, f"http://127.0.0.1:{deaf.getsockname()[1]}")
            status = await creche("status", "--json")
            assert (status.status, json.loads(status.out)["state"]) == (1, state)
            assert (await creche("stop")).status == 0
        assert await stranger.wait() == -signal.SIGTERM


async def test_a_waiting_input_is_answered_after_the_daemon_dies(creche, spawned, model, workspace):
    run = await waiting_run(creche, await spawned.start(), model, workspace)
    await spawned.kill()
    await run.ended()
    assert (run.status, run.out, len(model.requests)) == (0, "You said: ours\n", 2)


async def test_a_daemon_that_others_bring_back_is_found_at_its_new_port(
    creche, spawned, model, workspace
):
    api = await spawned.start()
    run = await waiting_run(creche, api, model, workspace)
    await creche("stop")
    await run.says("has gone")
    with socket.create_server(("127.0.0.1", urlsplit(api.record["url"]).port)) as squatter:
        await spawned.start()
        await run.ended()
        squatter.setblocking(False)
        with pytest.raises(BlockingIOError):
            squatter.accept()
    assert (run.status, run.out) == (0, "You said: ours\n") and "died" not in run.err


async def test_a_daemon_that_was_stopped_stays_stopped(creche, spawned, model, workspace):
    run = await waiting_run(creche, await spawned.start(), model, workspace)
    await creche("stop")
    await run.ended()
    assert (run.status, run.out, creche.home.is_locked()) == (1, "", False)
    assert "is stored" in run.err and f"creche run -s {run.session_id}" in run.err


async def test_a_turn_that_a_stop_interrupts_says_so(creche, model):
    run = await creche.start("run", "hi", OPENAI_BASE_URL=model.url)
    await (await model.asked()).text("So far")
    await run.says("So far")
    await creche("stop")
    await run.ended()
    assert (run.status, run.out) == (1, "So far\n") and "daemon_stopped" in run.err


async def test_an_abandoned_turn_is_not_resent_and_the_printed_command_carries_on(
    creche, model, gate
):
    run = await creche.start("run", "go", OPENAI_BASE_URL=model.url)
    await (await model.asked()).call(("shell", {"command": gate.command}))
    await gate.reached()
    creche.signal_daemon(signal.SIGKILL)
    await run.ended()
    assert (run.status, run.out, len(model.requests)) == (1, "", 1)
    assert "abandoned" in run.err and run.err.count("> shell") == 1

    model.script = obliging
    program, *arguments = shlex.split(run.progress.splitlines()[-1])
    again = await creche(*arguments)
    assert (program, again.status, again.session_id) == ("creche", 0, run.session_id)
    assert model.requests[-1].said("user")[0] == "go"


async def test_a_daemon_that_keeps_dying_is_given_up_on(creche, model):
    crash = {"CRECHE_CRASH_AT": "input.admit.before"}
    run = await creche("run", "hi", OPENAI_BASE_URL=model.url, **crash)
    assert (run.status, run.err.count("Starting it again")) == (1, RESTARTS_MAX)
    assert "keeps dying" in run.err and "may or may not be stored" in run.err


async def test_an_input_stored_just_before_a_crash_is_answered_once(creche, spawned, model):
    model.script = obliging
    await spawned.start(CRECHE_CRASH_AT="input.admit.after")
    run = await creche("run", "hi", OPENAI_BASE_URL=model.url)
    assert (run.status, run.out, len(model.requests)) == (0, "You said: hi\n", 1)


async def test_the_commands_load_none_of_the_daemon(home):
    code = "import sys; from daemon.cli.commands import run; print(*sys.modules)"
    done = await trio.run_process(
        [sys.executable, "-c", code], env=environment(home), capture_stdout=True
    )
    loaded = set(done.stdout.decode().split())
    assert not loaded & {"owners", "store", "daemon.http", "trio", "httpx2"}
