"""A daemon and its kernels, while the installation that they came from is replaced or deleted."""

import json
import os
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support import daemons
from tests.support.kernel import beacon_fixture  # noqa: F401
from tests.support.model import obliging
from tests.support.policy import set_policy
from tests.support.sandbox import Box

PACKAGES = ("daemon", "openapi", "owners", "store")
READ_ONLY = "Read-only file system"


class Installation:
    """A virtual environment with a copy of creche. Its dependencies are a link to ours."""

    def __init__(self, prefix):
        self.prefix = prefix
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
        venv.create(prefix, symlinks=True)
        for name in PACKAGES:
            shutil.copytree(daemons.ROOT / name, self.packages / name)
        (prefix / "dependencies").symlink_to(sysconfig.get_path("purelib"))
        (self.packages / "dependencies.pth").write_text(str(prefix / "dependencies"))

    def delete(self):
        shutil.rmtree(self.prefix)

    def upgrade(self):
        """To a release that has nothing in common with this one."""
        for name in PACKAGES:
            for path in filter(Path.is_file, (self.packages / name).rglob("*")):
                path.write_text("raise RuntimeError('another release')")


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path / "environment")


@pytest.fixture
async def api(installation, spawned, model, monkeypatch):
    monkeypatch.setattr(daemons, "CRECHE", [installation.prefix / "bin/python", "-Im", "daemon"])
    api = await spawned.start()
    assert api, spawned.stderr
    await api.use_model(model.url)
    model.script = obliging
    return api


async def call(session, tool, /, **arguments):
    ended = await session.settled(await session.send(f"@{tool} {json.dumps(arguments)}"))
    assert ended["turn"]["state"] == "completed", ended["turn"]
    return [text for kind, text in await session.transcript() if kind == "tool_result"][-1]


@pytest.mark.parametrize("change", [Installation.delete, Installation.upgrade])
async def test_the_daemon_and_its_kernels_go_on_with_the_release_that_they_started_as(
    installation, api, session, workspace, beacon, change
):
    await call(session, "shell", command="sleep 999", background=True)
    before = (await session.read())["kernel"]
    change(installation)

    assert await call(session, "python", code="await shell('echo old')") == "old\n"
    assert (await session.read())["kernel"] == before
    assert await call(await api.create(workspace), "python", code="6 * 7") == "42\n"

    page = await api.request("GET", "/")
    assert page.body == (daemons.ROOT / "daemon/web/index.html").read_bytes()

    await set_policy(api, notify_command=["sh", "-c", beacon.shell])
    await session.send("hi")
    await beacon.lit()


async def test_what_the_daemon_imports_late_is_of_its_own_release(installation, api):
    installation.upgrade()
    rendered = await api.request("POST", "/web/markdown", {"texts": ["*late*"]})
    assert "<em>late</em>" in rendered.json["html"][0]
    server = {"transport": "stdio", "command": "sh", "arguments": ["-c", "echo it ran >&2"]}
    patch = {"definitions": {"m": server}, "validate_connection": True}
    assert "it ran" in (await api.patch_settings("mcp", patch)).json["detail"]


async def test_a_library_that_has_gone_is_put_down_to_the_reinstall_and_found_once_it_is_back(
    installation, api, session
):
    installation.delete()
    refused = await api.request("POST", "/web/markdown", {"texts": ["*late*"]})
    assert refused.status == 503 and "creche stop" in refused.json["detail"]
    sent = await session.send("hi")
    blocked = await session.until(lambda read: read["status"]["blocking_reason"])
    assert "creche stop" in blocked["status"]["blocking_reason"]["detail"]

    Installation(installation.prefix)
    assert (await session.settled(sent))["turn"]["state"] == "completed"
    assert (await api.request("POST", "/web/markdown", {"texts": ["*late*"]})).status == 200


async def test_a_library_is_waited_for_when_creche_is_back_before_it(installation, api):
    installation.delete()
    shutil.copytree(daemons.ROOT / "daemon", installation.packages / "daemon")
    refused = await api.request("POST", "/web/markdown", {"texts": ["*late*"]})
    assert refused.status == 503 and "creche stop" in refused.json["detail"]


async def test_a_kernel_that_could_write_to_the_new_installation_is_replaced(
    sandbox, home, workspace, monkeypatch
):
    home.mkdir()
    (packages := workspace / "environment").mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path, str(packages)])
    tamper = "touch environment/sitecustomize.py"
    async with Box(home, workspace).open() as session:
        assert READ_ONLY in await session.error("shell", command=tamper)
        packages.rmdir()  # Which takes its mount away in the sandbox too.
        packages.mkdir()
        assert "creche was reinstalled" in await session.error("shell", command=tamper)
        assert READ_ONLY in await session.error("shell", command=tamper)
    assert os.listdir(packages) == []
