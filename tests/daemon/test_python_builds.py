"""Builds of Python and SQLite that lack something. CI also runs on one, conda-forge's."""

import json
import os
import sqlite3
import sys

import pytest
import trio

from owners.workspace.kernel.launch import Launch
from store.database import StorageError
from store.migrations import migrate
from tests.support.kernel import make_kernels, open_session
from tests.support.model import obliging

# What a build for an old glibc, such as conda-forge's or uv's, leaves out.
AS_IF_PORTABLE = """
import os, signal
for module, name in [(os, "memfd_create"), (os, "pidfd_open"), (signal, "pidfd_send_signal")]:
    vars(module).pop(name, None)
"""


@pytest.fixture
def customized(tmp_path):
    """Variables with which a Python runs some code as it starts."""

    def customized(code):
        (folder := tmp_path / "site").mkdir()
        (folder / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(folder)}

    return customized


async def tools_check(creche, **variables):
    doctor = await creche("doctor", "--offline", "--json", **variables)
    (check,) = (each for each in json.loads(doctor.out)["checks"] if each["name"] == "tools")
    return doctor.status, check


async def test_a_confined_tool_runs_on_a_python_that_was_built_for_an_old_glibc(
    sandbox, spawned, model, workspace, customized
):
    api = await spawned.start(**customized(AS_IF_PORTABLE))
    await api.use_model(model.url)
    model.script, session = obliging, await api.create(workspace)
    cell = {"code": "import sqlite3, ssl; await shell('echo $((6 * 7))')"}
    ended = await session.settled(await session.send(f"@python {json.dumps(cell)}"))
    assert ended["turn"]["state"] == "completed"
    assert ("tool_result", "42\n") in await session.transcript()
    assert (await session.read())["kernel"]["confined"]


async def test_whatever_keeps_a_kernel_from_starting_is_the_result_of_the_call(
    session, model, monkeypatch
):
    async def spawn(*_):
        raise AttributeError("module 'os' has no attribute 'novelty'")

    monkeypatch.setattr(Launch, "spawn", spawn)
    model.script = obliging
    ended = await session.settled(await session.send('@shell {"command": "true"}'))
    assert ended["turn"]["state"] == "completed"
    result = dict(await session.transcript())["tool_result"]
    assert result.startswith("Not run") and "novelty" in result and "creche doctor" in result


async def test_the_doctor_runs_a_confined_tool_call(sandbox, creche, api, home):
    before = sorted(home.rglob("*"))
    status, check = await tools_check(creche)
    assert (status, check["state"]) == (0, "ok") and "in the sandbox" in check["detail"]
    assert sorted(home.rglob("*")) == before


async def test_the_doctor_fails_when_no_kernel_starts(creche, api, user_home, customized):
    (python := user_home / "python").write_text("#!/bin/sh\necho no libpython >&2")
    python.chmod(0o755)
    broken = customized(f"import sys; sys._base_executable = {str(python)!r}")
    status, check = await tools_check(creche, **broken)
    assert (status, check["state"]) == (1, "failed") and "no libpython" in check["detail"]


@pytest.mark.parametrize("module", ["_sqlite3", "_ssl", "_ctypes"])
async def test_a_python_that_was_built_without_a_module_is_named(creche, customized, module):
    lacking = customized(f"import sys; sys.modules[{module!r}] = None")
    for command in (["serve"], ["doctor"], ["policy"]):
        refused = await creche(*command, **lacking)
        assert refused.status == 1 and f"lacks {module}" in refused.err
        assert "another build of Python" in refused.err


def test_an_sqlite_that_is_too_old_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StorageError, match=r"needs 3\.35.*another build of Python"):
        migrate(tmp_path / "creche.db", [])
    assert os.listdir(tmp_path) == []


async def test_a_kernel_needs_no_poll(tmp_path, workspace, monkeypatch):
    """That of macOS misses a hang-up once data has come, and some builds there leave it out."""
    python = tmp_path / "python"
    python.write_text(f"""#!/bin/sh
while [ "$1" != -c ]; do shift; done
code="import select; del select.poll
$2"
shift 2
exec '{sys.executable}' -I -u -c "$code" "$@"
""")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "_base_executable", str(python))
    crowd = """
import os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
while (last := os.dup(0)) < 1024:
    pass
"""
    async with open_session(make_kernels(tmp_path), workspace) as session:
        await session.ok("python", code=crowd)  # Which `select` could not cope with.
        assert (await session.kernel.upgrade(trio.Event())).state == "upgraded"
        assert await session.ok("python", code="await shell(f'echo {last}')") == "1024\n"
