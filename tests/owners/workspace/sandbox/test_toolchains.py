"""Real toolchains work with no grant. Some of these download packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sandbox import git, make_repository, plant, require, use_landlock

pytestmark = pytest.mark.slow

REAL_HOME = Path.home()
PRE_COMMIT = """repos:
- repo: local
  hooks:
  - {id: six, name: six, language: python, additional_dependencies: [six], always_run: true,
     entry: python -c "import six"}
"""
GO = 'package main\nimport "fmt"\nfunc main() { fmt.Print(6 * 7) }\n'
JAVA = "public class A { public static void main(String[] a) { System.out.println(6 * 7); } }"


@pytest.fixture(params=["bubblewrap", "landlock"])
def either(request, box, monkeypatch):
    """The toolchains that whoever runs the tests has under `~` stay in sight."""
    if request.param == "landlock":
        use_landlock(monkeypatch)
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(REAL_HOME / ".rustup")))
    return box


async def run(session, command):
    return await session.ok("shell", command=command, timeout_ms=170_000)


def outside(folder, *command):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


async def test_pip_uv_and_pre_commit(either, workspace):
    project = '[project]\nname = "a"\nversion = "1"\ndependencies = ["six"]\n'
    files = {"pyproject.toml": project, ".pre-commit-config.yaml": PRE_COMMIT}
    git(make_repository(workspace), "config", "user.name", "A")
    plant(workspace, files)
    python = sys._base_executable
    async with either.open() as session:
        await run(session, f"{python} -m venv ~/.local && pip install -q uv pre-commit")
        await run(session, f"uv sync --python {python} && git add -A *.toml .pre*")
        commit = "pre-commit install && git -c user.email=a@example.com commit -m next"
        assert "Passed" in await run(session, commit)
    async with either.open(name="two") as session:
        await run(session, f"rm -r .venv && uv sync --offline --python {python}")
        assert "Installing" not in await run(session, "pre-commit run --all-files")
        assert await session.ok("python", code="import six; six.PY3") == "True\n"
    assert outside(workspace, ".venv/bin/python", "-c", "import six; print(six.PY3)") == "True\n"


async def test_npm_and_pnpm(either, workspace):
    require("npm")
    plant(workspace, {"a/package.json": "{}", "b/package.json": "{}"})
    async with either.open() as session:
        await run(session, "npm install -g pnpm@9 && (cd a && npm install is-odd)")
        await run(session, "cd b && pnpm add is-odd")
    async with either.open(name="two") as session:
        await run(
            session, "rm -r */node_modules; cd a; npm ci --offline; cd ../b; pnpm i --offline"
        )
    for folder in "ab":
        assert outside(workspace / folder, "node", "-p", "require('is-odd')(3)") == "true\n"
    assert sorted(os.listdir(workspace)) == ["a", "b"]


async def test_cargo(either):
    require("cargo")
    async with either.open() as session:
        assert "Hello, world!" in await run(session, "cargo init --name a && cargo run")


async def test_a_go_that_is_installed_under_the_home(either, workspace, user_home, monkeypatch):
    require("go")
    shutil.copytree(outside("/", "go", "env", "GOROOT").strip(), root := user_home / "sdk/go")
    monkeypatch.setenv("PATH", f"{root}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("GOROOT", str(root))
    plant(workspace, {"a.go": GO})
    async with either.open() as session:
        assert (await run(session, "go mod init a && go run .")).endswith("42")


async def test_gradle(either, workspace):
    require("gradle")
    plant(workspace, {"build.gradle": "apply plugin: 'java'", "src/main/java/A.java": JAVA})
    async with either.open() as session:
        output = await run(
            session, "gradle --offline -q classes && java -cp build/classes/java/main A"
        )
    assert "42" in output.split()
