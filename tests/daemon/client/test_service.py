"""`creche service`, against stand-ins for the managers. The daemons that they start are real."""

import json
import os
import plistlib
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from daemon.client.service import Systemd
from tests.support.api import Api
from tests.support.daemons import ROOT, environment
from tests.support.model import obliging
from tests.support.sandbox import require

pytestmark = pytest.mark.slow  # a manager starts each daemon in a new interpreter

PROGRAMS = {"systemd": ("systemctl", "loginctl"), "launchd": ("launchctl",)}
ODD = "a b 100%h $HOME ${HOME} \"q\" 'q' \\n é;#"
either_manager = pytest.mark.parametrize("manager", PROGRAMS, indirect=True)


class StandIn:
    """Its folder is all of PATH, so no command can find the machine's own manager."""

    def __init__(self, folder, kind, creche):
        self.folder, self.kind, self._creche = folder, kind, creche
        self.path = folder / "bin"
        self.path.mkdir(parents=True)
        script = ROOT / "tests/support/service_manager.py"
        for name in (*PROGRAMS[kind], "power"):
            command = shlex.join([sys.executable, "-I", "-S", str(script), str(folder), name])
            (self.path / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.path / name).chmod(0o755)
        self.variables = {"PATH": str(self.path), "XDG_CONFIG_HOME": ""}

    async def __call__(self, *arguments, **variables):
        return await self._creche(*arguments, **self.variables | variables)

    async def install(self, *options, **variables):
        done = await self("service", "install", *options, **variables)
        assert done.status == 0, done.err
        return done

    async def report(self):
        return json.loads((await self("service", "status", "--json")).out)

    async def power(self, how):
        await trio.run_process([self.path / "power", how])

    def read(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else ""

    def runs_the_daemon(self):
        record = self._creche.home.live_record()
        return record is not None and self.read("pid") == str(record.pid)


@pytest.fixture
async def manager(request, tmp_path, creche):
    manager = StandIn(tmp_path / "manager", getattr(request, "param", "systemd"), creche)
    try:
        yield manager
    finally:
        with trio.CancelScope(shield=True):
            await manager.power("off")


async def until(holds):
    """Neither a lock nor a file announces a change."""
    while not holds():  # noqa: ASYNC110
        await trio.sleep(0.02)


async def answers_to(home, host):
    return (await Api(home).request("GET", "/server", headers={"Host": host})).status == 200


def files_in(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".service", ".plist")]


@either_manager
async def test_a_service_from_install_to_uninstall(manager, creche, home, user_home, model):
    assert (await manager.report())["state"] == "absent" and not home.exists()
    secrets = {"OPENAI_API_KEY": "hush", "GH_TOKEN": "hush", "HTTPS_PROXY": "http://me:hush@proxy"}
    done = await manager.install("--public-host", "My.Example", **secrets)
    (file,) = files_in(user_home)
    assert manager.runs_the_daemon() and await answers_to(home, "my.example")
    assert creche.home.live_record().url in done.out and str(file) in done.out
    assert ("loginctl enable-linger" in done.out) == (manager.kind == "systemd")
    assert "HTTPS_PROXY" in done.err
    written = file.read_text() + creche.home.service.read_text() + done.out + done.err
    assert "hush" not in written and creche.home.live_record().token not in written

    # A stop holds, and the next command goes through the service.
    await manager("stop")
    await until(lambda: manager.read("exits"))
    status = await manager("service", "status")
    assert status.status == 1 and "stopped" in status.out
    model.script = obliging
    run = await manager("run", "hi", OPENAI_BASE_URL=model.url)
    assert run.out == "You said: hi\n"
    assert manager.runs_the_daemon() and await answers_to(home, "my.example")

    assert (await manager("service", "uninstall")).status == 0
    assert manager.read("exits").split() == ["0", "0"] and not creche.home.is_locked()
    assert not (files_in(user_home) or manager.read("loaded") or manager.read("enabled"))
    assert "No service" in (await manager("service", "uninstall")).out
    assert (home / "creche.db").exists() and not creche.home.service.exists()


async def test_a_killed_daemon_comes_back_with_no_command(manager, creche):
    (manager.folder / "lingers").touch()
    assert "linger" not in (await manager.install()).out
    before = creche.home.live_record()
    creche.signal_daemon(signal.SIGKILL)
    await until(lambda: creche.home.live_record() not in (None, before))
    status = await manager("service", "status", "--json")
    report = json.loads(status.out)
    assert (status.status, report["state"], report["url"]) == (0, "running", before.url)
    assert report["starts_at_login"] and report["outlives_logout"]


async def test_installing_takes_over_from_a_running_daemon_and_its_waiting_input_is_answered(
    manager, spawned, model, workspace
):
    api = await spawned.start()
    await api.use_model(model.url)
    session = await api.create(workspace)
    await session.send("first")
    await model.asked()
    await session.send("second")
    await manager.install()
    assert await spawned.wait() == 0
    assert manager.runs_the_daemon() and manager.read("exits") == ""
    assert (await model.asked()).said("user")[-1].endswith("second")
    assert (await api.request("GET", "/server")).status == 200  # the same port and token


@either_manager
async def test_installing_again_restarts_only_for_a_change(manager, creche, home):
    await manager.install("--public-host", "old.example")
    first = creche.home.live_record()
    assert "nothing has changed" in (await manager.install("--public-host", "old.example")).out
    assert creche.home.live_record() == first
    changed = await manager.install("--public-host", "new.example")
    assert "no longer has --public-host=old.example" in changed.err
    assert await answers_to(home, "new.example") and not await answers_to(home, "old.example")


async def test_a_service_that_cannot_start_is_undone(manager, creche, home, user_home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        doomed = ("service", "install", "--port", str(taken.getsockname()[1]))
        first = await manager(*doomed)
        assert first.status == 1 and "Choose another with --port" in first.err
        assert not (files_in(user_home) or creche.home.service.exists() or manager.read("enabled"))

        await manager.install("--public-host", "old.example")
        second = await manager(*doomed)
    assert second.status == 1 and "was undone" in second.err
    assert manager.runs_the_daemon() and await answers_to(home, "old.example")


async def test_with_the_manager_out_of_reach_the_options_hold_and_nothing_loops(
    manager, creche, home, user_home
):
    await manager.install("--public-host", "my.example")
    await manager.power("off")
    (unreachable := manager.folder / "unreachable").touch()
    command = await manager("approvals")
    assert command.status == 0 and "without its service" in command.err
    assert await answers_to(home, "my.example")
    assert (await manager.report())["state"] == "unknown"

    unreachable.unlink()
    await manager.power("on")  # as a login would
    await until(lambda: len(manager.read("exits").split()) == 2)
    assert manager.read("exits").split() == ["0", "0"]
    assert (await manager.report())["state"] == "bypassed"

    unreachable.touch()
    removal = await manager("service", "uninstall")
    assert removal.status == 0 and "Failed to connect" in removal.err and not files_in(user_home)


async def test_a_start_waits_for_the_stopped_daemon_to_exit(manager, creche):
    await manager.install()
    (slow := manager.folder / "slow-to-exit").touch()
    await manager("stop")
    (manager.folder / "calls").unlink()
    command = await creche.start("approvals", **manager.variables)
    await until(lambda: manager.read("calls").count(" show ") >= 1)
    slow.unlink()
    assert (await command.ended()).status == 0 and manager.runs_the_daemon()


async def test_nothing_is_installed_where_no_manager_answers(manager, home, user_home):
    (manager.folder / "unreachable").touch()
    unreachable = await manager("service", "install")
    assert unreachable.status == 1 and "Failed to connect to bus" in unreachable.err
    absent = await manager("service", "install", PATH=str(user_home))
    assert absent.status == 1 and "neither systemctl nor launchctl" in absent.err
    unwritable = await manager("service", "install", CRECHE_HOME=f"{home}\nExecStart=/bin/true")
    assert unwritable.status == 1 and "CRECHE_HOME has a control character" in unwritable.err
    assert not home.exists() and not files_in(user_home)


async def test_a_copied_or_damaged_record_starts_nobody_elses_service(
    manager, creche, home, tmp_path
):
    await manager.install()
    (copy := tmp_path / "copy").mkdir()
    shutil.copy(creche.home.service, copy)
    for verb in ("status", "uninstall"):
        assert "No service" in (await manager("service", verb, CRECHE_HOME=str(copy))).out
    assert manager.runs_the_daemon()
    creche.home.service.write_text("{")
    assert "service.json is damaged" in (await manager("service", "status")).err
    assert (await manager("service", "uninstall")).status == 0 and not creche.home.is_locked()


async def test_the_usual_home_has_the_plain_name_and_an_open_address_is_warned_of(
    manager, user_home
):
    shown = await manager.install("--print", "--host", "0.0.0.0", CRECHE_HOME="")
    assert str(user_home / ".config/systemd/user/creche.service") in shown.err
    assert "--host=0.0.0.0" in shown.out and "opens the daemon to the network" in shown.err
    assert not files_in(user_home) and manager.read("calls") == ""


@either_manager
async def test_the_service_gets_the_users_path_less_what_belongs_to_one_project(manager, tmp_path):
    path = [str(manager.path), ".", f"{tmp_path}/venv/bin", "", f"/{ODD}", str(manager.path)]
    shown = await manager.install(
        "--print", PATH=os.pathsep.join(path), VIRTUAL_ENV=f"{tmp_path}/venv"
    )
    if manager.kind == "launchd":
        given = plistlib.loads(shown.out.encode())["EnvironmentVariables"]["PATH"]
    else:
        given = as_systemd_reads(tmp_path, shown.out)[1]["PATH"]
    assert given == f"{manager.path}:/{ODD}"


def as_systemd_reads(folder, unit):
    """The command, before `$` is expanded, and the variables. It needs no running systemd."""
    if sys.platform != "linux":
        pytest.skip("Only Linux has systemd.")
    (path := folder / "creche.service").write_text(unit)
    require("systemd-analyze")
    verify = [shutil.which("systemd-analyze"), "--user", "--man=no", "verify", path]
    own = {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
    checked = subprocess.run(verify, env=own, capture_output=True, text=True)
    assert checked.returncode == 0 and "creche.service" not in checked.stderr, checked.stderr
    own["SYSTEMD_LOG_LEVEL"] = "debug"
    dump = subprocess.run(verify, env=own, capture_output=True, text=True).stdout
    assert "Restart: on-failure" in dump
    command = shlex.split(re.search(r"Command Line: (.*)", dump)[1].replace("\\$", "$"))
    return command, dict(re.findall(r"\tEnvironment: (\w+)=(.*)", dump))


@pytest.mark.parametrize("name", ["plain", "a b 100%h é;#", ODD])
def test_systemd_itself_reads_back_what_was_meant(tmp_path, name):
    (python := tmp_path / name).symlink_to(sys.executable)
    command, variables = [str(python), ODD, "--public-host=[::1]:90"], {"CRECHE_HOME": f"/{ODD}"}
    unit = Systemd(tmp_path / "creche.service").render(command, variables).decode()
    read_command, read_variables = as_systemd_reads(tmp_path, unit)
    assert read_command[-3:] == [word.replace("$", "$$") for word in command]
    assert read_variables == variables


async def test_a_python_and_a_home_with_odd_paths_run(manager, tmp_path):
    (odd := tmp_path / ODD).mkdir()
    (odd / "env").symlink_to(sys.prefix)
    python = odd / "env" / Path(sys.executable).relative_to(sys.prefix)
    done = await trio.run_process(
        [python, "-P", "-m", "daemon", "service", "install"],
        env=environment(odd / "home", **manager.variables),
        capture_stdout=True,
    )
    assert str(python) in json.loads(manager.read("loaded"))["command"]
    assert Api(odd / "home").record["url"] in done.stdout.decode()
    assert (await Api(odd / "home").get("/server"))["state"] == "ready"
