"""Everyday work goes through the sandbox."""

import io
import json
import shutil
import sys
import tarfile
import zipfile

import pytest
import trio

from tests.support.sandbox import (  # noqa: F401
    beacon_fixture,
    box_fixture,
    confined_fixture,
    git,
    home_fixture,
    make_repository,
    require,
    workspace_fixture,
)

COMMIT = "echo a > a && git add a && git -c user.name=A -c user.email=a@example.com commit -am next"


@pytest.mark.parametrize("kind", ["top", "subfolder", "worktree", "submodule"])
async def test_git_commit(box, tmp_path, kind):
    workspace = top = make_repository(tmp_path / "repository")
    (top / "kept").touch()
    git(top, "add", "kept")
    git(top, "commit", "-m", "second")
    if kind == "subfolder":
        (workspace := top / "part").mkdir()
    elif kind == "worktree":
        git(top, "worktree", "add", workspace := tmp_path / "linked")
    elif kind == "submodule":
        git(make_repository(tmp_path / "outer"), "submodule", "add", top, "inner")
        workspace = tmp_path / "outer/inner"
    async with box.open(workspace) as session:
        await session.ok("shell", command=COMMIT)
        await session.error("shell", command="touch $(git rev-parse --git-path hooks)/pre-commit")
    assert git(workspace, "log", "-1", "--format=%s", "--name-status").split()[:2] == ["next", "A"]
    assert "kept" in git(workspace, "ls-tree", "--full-tree", "HEAD")


@pytest.mark.slow
async def test_pip_install_and_running_tests(confined, workspace, user_home):
    with zipfile.ZipFile(user_home / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "answer = 42")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    (workspace / "test_it.py").write_text(
        "import multiprocessing, tempfile, tiny, unittest\n"
        "class It(unittest.TestCase):\n"
        "    def test(self):\n"
        "        with tempfile.TemporaryFile(), multiprocessing.Lock():\n"
        "            self.assertEqual(tiny.answer, 42)\n"
    )
    await confined.ok("shell", command=f"{sys._base_executable} -m venv .venv")
    await confined.ok("shell", command="pip --isolated install --no-index ~/tiny-*.whl")
    assert "Ran 1 test" in await confined.ok("shell", command="python -m unittest")
    assert await confined.ok("python", code="import tiny; tiny.answer") == "42\n"


async def test_npm_install(confined, workspace, user_home):
    require("npm")
    files = {
        "package.json": json.dumps({"name": "tiny", "version": "1.0.0"}),
        "index.js": "exports.a = 42",
    }
    with tarfile.open(user_home / "tiny.tgz", "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    (workspace / "package.json").write_text("{}")
    quietly = "--offline --no-audit --no-fund --no-update-notifier"
    await confined.ok("shell", command=f"npm install {quietly} ~/tiny.tgz")
    assert await confined.ok("shell", command="""node -p 'require("tiny").a'""") == "42\n"


async def test_a_jobs_pid_works_for_the_model_and_is_kept_from_clients(confined, beacon):
    started = await confined.ok("shell", command=f"{beacon.shell}; sleep 999", background=True)
    await beacon.lit()
    assert [job["pid"] for job in confined.kernel.view()["running_jobs"]] == [None]
    await confined.ok("shell", command=started.rpartition("stop it: ")[2])
    await confined.until(live_job_count=0)
    assert beacon.is_out()


async def test_a_cell_is_interrupted_and_upgraded_with_its_variables(confined, beacon):
    await confined.interrupt("python", beacon.lit, code=f"a = 1; {beacon.python}\nwhile True: pass")
    assert (await confined.kernel.upgrade(trio.Event())).state == "upgraded"
    assert await confined.ok("python", code="a") == "1\n"


async def test_a_workspace_that_is_made_again_gets_a_new_kernel(box, workspace, tmp_path):
    (hidden := tmp_path / "work").mkdir()
    for folder in (workspace, hidden):
        async with box.open(folder) as session:
            await session.ok("shell", command="true")
            shutil.rmtree(folder)
            folder.mkdir()
            assert "removed or replaced" in await session.error("shell", command="touch a")
            await session.ok("shell", command="touch a")
        assert (folder / "a").exists()
