"""Fixtures for tests of the real sandbox. Without bubblewrap a test skips, or fails in CI.

The sandbox has a temp folder of its own, so what is to be hidden lies in the test's `~`.
"""

import os
import shutil
import subprocess
from contextlib import asynccontextmanager

import attrs
import pytest

from owners.settings.policy import Policy
from owners.workspace.creche_kernel import syscalls
from owners.workspace.sandbox.handle import Sandbox
from tests.support.kernel import Beacon, make_kernels, open_session


def give_up(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(program):
    if shutil.which(program) is None:
        give_up(f"needs {program}")


def git(folder, *arguments):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    command = ["git", *who, "-c", "protocol.file.allow=always", "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def make_repository(folder):
    require("git")
    folder.mkdir(exist_ok=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "first")
    return folder


class Box:
    """Opens confined sessions, under a policy that can change."""

    def __init__(self, home, workspace):
        self.home, self.workspace, self.policy = home, workspace, Policy()

    def set(self, **changes):
        self.policy = attrs.evolve(self.policy, **changes)

    @asynccontextmanager
    async def open(self, workspace=None, name="one"):
        kernels = make_kernels(self.home, policy=lambda: self.policy)
        async with open_session(kernels, workspace or self.workspace, name) as session:
            yield session


async def require_sandbox(home):
    sandbox = Sandbox(home, Policy)
    await sandbox.check()
    for warning in sandbox.warnings().values():
        give_up(warning)


@pytest.fixture(name="home")
def home_fixture(user_home):
    (user_home / ".creche").mkdir()
    return user_home / ".creche"


@pytest.fixture(name="workspace")
def workspace_fixture(user_home):
    (user_home / "work").mkdir()
    return user_home / "work"


@pytest.fixture(name="box")
async def box_fixture(sandbox, home, workspace):
    return Box(home, workspace)


@pytest.fixture(name="either", params=["bubblewrap", "landlock", "oldest landlock"])
async def either_fixture(request, home, workspace, monkeypatch):
    """A box of each kind."""
    if request.param == "bubblewrap":
        await require_sandbox(home)
    else:
        use_landlock(monkeypatch, is_oldest=request.param != "landlock")
    return Box(home, workspace)


def use_landlock(monkeypatch, is_oldest=False):
    if not syscalls.landlock_abi():
        give_up("needs Landlock, of Linux 6.2 or later")
    monkeypatch.setenv("CRECHE_BWRAP", "/nowhere/bwrap")
    if is_oldest:
        monkeypatch.setattr(syscalls, "landlock_abi", lambda: syscalls.LANDLOCK_ABI_MIN)


def use_nothing(monkeypatch):
    """As on a Mac. It holds for a daemon in this process only."""
    monkeypatch.setenv("CRECHE_BWRAP", "/nowhere/bwrap")
    monkeypatch.setattr(syscalls, "landlock_abi", lambda: 0)


def plant(folder, files):
    """A text that begins with `#!` makes a program, and a path makes a link."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, os.PathLike):
            path.symlink_to(content)
        else:
            path.write_text(content)
            path.chmod(0o755 if content.startswith("#!") else 0o644)


async def shell(session, model, command):
    """What the model is told of one command, in a turn of its own."""
    input_id = await session.send("go")
    await (await model.asked()).call(("shell", {"command": command}))
    request = await model.asked()
    await request.answer("Done.")
    await session.settled(input_id)
    return request.said("tool")[-1]


@pytest.fixture(name="confined")
async def confined_fixture(box):
    async with box.open() as session:
        yield session


@pytest.fixture(name="beacon")
def beacon_fixture(in_sight):
    beacon = Beacon(in_sight / "beacon")
    yield beacon
    os.close(beacon.fd)
