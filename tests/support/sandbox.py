"""Fixtures for tests of the real sandbox. Without bubblewrap a test skips, or fails in CI.

The sandbox hides the temp folder, which would pass most tests by itself. So all that is to be
hidden or read-only lies in the test's `~`, which it shows.
"""

import os
import shutil
import subprocess
from contextlib import asynccontextmanager

import attrs
import pytest

from owners.settings.policy import Policy
from owners.workspace.sandbox import Sandbox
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
    async def open(self, workspace=None):
        kernels = make_kernels(self.home, policy=lambda: self.policy)
        async with open_session(kernels, workspace or self.workspace) as session:
            yield session


async def require_sandbox(home):
    sandbox = Sandbox(home, Policy)
    await sandbox.check()
    if sandbox.warning:
        give_up(sandbox.warning)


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


@pytest.fixture(name="confined")
async def confined_fixture(box):
    async with box.open() as session:
        yield session


@pytest.fixture(name="beacon")
def beacon_fixture(user_home):
    beacon = Beacon(user_home / "beacon")
    yield beacon
    os.close(beacon.fd)
