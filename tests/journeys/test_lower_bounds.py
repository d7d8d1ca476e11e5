"""The bounds in pyproject.toml: low enough for every platform, and high enough for the code."""

import re
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.journeys.test_packaging import run
from tests.support.daemons import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LINES = (ROOT / "scripts/constraints.txt").read_text().splitlines()
PINS = [Requirement(line) for line in LINES if not line.startswith("#")]
IN_LOCKSTEP = {"httpcore2", "mcp-types"}  # With httpx2 and mcp.

# Between them, they use every dependency.
SELECTION = [
    "test_attachments.py",
    "test_chat.py",
    "test_cli_mcp.py",
    "test_decoders.py",
    "test_failures.py",
    "test_http.py",
    "test_login.py",
    "test_markdown.py",
    "test_mcp_http.py",
    "test_models.py",
    "test_settings.py",
    "test_signing_in.py",
    "test_webhooks.py",
]


def pip_install(python, folder, pins, *arguments):
    (file := folder / "pins.txt").write_text("\n".join(f"{p.name}{p.specifier}" for p in pins))
    command = [python, "-I", "-m", "pip", "install", "--only-binary=:all:", *arguments]
    run(*command, cwd=folder, PIP_CONSTRAINT=file.as_uri())


@pytest.mark.parametrize(
    ("system", "machine", "tags"),
    [
        ("darwin", "x86_64", ["macosx_13_0_x86_64"]),
        ("darwin", "arm64", ["macosx_13_0_arm64"]),
        ("linux", "aarch64", ["manylinux_2_28_aarch64", "manylinux2014_aarch64"]),
    ],
    ids=["Intel Mac", "Arm Mac", "Arm Linux"],
)
def test_nothing_has_to_be_compiled(tmp_path, system, machine, tags):
    there = {"sys_platform": system, "platform_machine": machine}
    pins = [pin for pin in PINS if pin.marker is None or pin.marker.evaluate(there)]
    options = ["--dry-run", "--target=unused", *(f"--platform={tag}" for tag in tags)]
    pip_install(sys.executable, tmp_path, pins, *options, *PROJECT["dependencies"])


def test_the_oldest_release_of_each_dependency_is_enough(tmp_path):
    oldest = [re.sub(r">=|==", "==", each).removesuffix(".*") for each in PROJECT["dependencies"]]
    lowered = {Requirement(each).name for each in oldest} | IN_LOCKSTEP
    pins = [p for p in PINS if p.name not in lowered and (not p.marker or p.marker.evaluate())]
    tools = set(PROJECT["optional-dependencies"]["dev"]) - {"import-linter", "mypy", "ruff"}
    run(sys.executable, "-I", "-m", "venv", tmp_path / "environment", cwd=tmp_path)
    python = tmp_path / "environment/bin/python"
    pip_install(python, tmp_path, pins, *oldest, *tools)
    pip_install(python, tmp_path, pins, "--no-deps", "--editable", ROOT)
    run(python, "-I", "-m", "pytest", "-q", *SELECTION, cwd=ROOT / "tests")
