"""Workspaces on a file system that has hung: a FUSE mount whose server never answers."""

import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trio

from tests.support import daemons
from tests.support.api import new_id
from tests.support.model import obliging
from tests.support.sandbox import give_up, require

# Enough to hold every thread, were each given some of its own.
HUNG_WORKSPACES = 80

_OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
_SILENT_SERVER = """
import ctypes, os, sys
options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
libc = ctypes.CDLL(None, use_errno=True)
if libc.mount(b"silent", os.fsencode(sys.argv[1]), b"fuse", ctypes.c_ulong(6), options.encode()):
    sys.exit(os.strerror(ctypes.get_errno()))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
async def api(spawned, model, monkeypatch, tmp_path):
    """A daemon with mounts of its own, so that nothing else meets the one that hangs."""
    require("unshare")
    require("nsenter")
    trial = [*_OWN_MOUNTS, sys.executable, "-c", _SILENT_SERVER, tmp_path]
    if (await trio.run_process(trial, stdin=b"", capture_stdout=True, check=False)).returncode:
        give_up("needs user namespaces and /dev/fuse")
    monkeypatch.setattr(daemons, "CRECHE", [*_OWN_MOUNTS, *daemons.CRECHE])
    await (api := await spawned.start()).use_model(model.url)
    return api


@asynccontextmanager
async def hanging(folder, spawned):
    beside = ["nsenter", f"--target={spawned.process.pid}", "--user", "--mount"]
    command = [*beside, "--preserve-credentials", sys.executable, "-c", _SILENT_SERVER, folder]
    server = await trio.lowlevel.open_process(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    try:
        assert await server.stdout.receive_some() == b"\n"
        yield
    finally:
        with trio.CancelScope(shield=True):
            await server.stdin.aclose()
            await server.stdout.aclose()
            await server.wait()


def folders_in(disk, count):
    for number in range(count):
        (folder := disk / str(number)).mkdir(parents=True)
        yield folder


def thread_count(spawned):
    return len(list(Path(f"/proc/{spawned.process.pid}/task").iterdir()))


@pytest.mark.slow
async def test_the_workspaces_on_a_hung_disk_fail_alone(api, spawned, model, workspace, user_home):
    model.script = obliging
    disk, alias = user_home / "nas disk", user_home / "alias"
    sessions = [await api.create(folder) for folder in folders_in(disk, HUNG_WORKSPACES)]
    alias.symlink_to(disk)
    healthy, codes = await api.create(workspace), set()

    async def note(request):
        codes.add((await request).code)

    async with hanging(disk, spawned):
        async with trio.open_nursery() as nursery:
            for number, session in enumerate(sessions):
                location = alias / str(number)
                nursery.start_soon(note, session.put(new_id(), kind="message", text="hi"))
                if number < HUNG_WORKSPACES // 2:
                    nursery.start_soon(note, api.put_session(new_id(), location))
                    nursery.start_soon(note, api.request("GET", "/workspaces", location=location))
        assert codes == {(503, "workspace_unreachable")}
        assert thread_count(spawned) < HUNG_WORKSPACES

        for session in (healthy, await api.create(workspace)):
            assert (await session.settled(await session.send("hi")))["turn"]["state"] == "completed"
        above = await api.get("/workspaces", location=user_home, include="preview")
        assert [item["name"] for item in above["items"]] == ["alias", "nas disk"]
        assert (await sessions[0].read())["status"]["phase"] == "idle"
