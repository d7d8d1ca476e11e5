"""The set-up scripts, run for real on a stand-in project that needs no network to install."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.daemons import ROOT

SCRIPTS = ROOT / "scripts"

PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[tool.hatch.build.targets.wheel]
packages = ["standin"]
"""

BACKEND = """
import os, signal, zipfile

INFO = "standin-1.dist-info"
FILES = {
    "standin.pth": os.getcwd(),
    f"{INFO}/METADATA": "Metadata-Version: 2.1\\nName: standin\\nVersion: 1\\n"
    "Provides-Extra: dev\\nRequires-Dist: missing-dev-tool; extra == 'dev'\\n",
    f"{INFO}/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    f"{INFO}/entry_points.txt": "[console_scripts]\\ncreche = standin:main\\n",
    f"{INFO}/RECORD": "",
}

def build_editable(folder, config_settings=None, metadata_directory=None):
    if "DIE_WHILE_INSTALLING" in os.environ:
        os.killpg(0, signal.SIGKILL)
    name = "standin-1-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        for path, text in FILES.items():
            wheel.writestr(path, text)
    return name
"""

STANDIN = """
import json, os, sys

def main():
    seen = {"args": sys.argv[1:], "cwd": os.getcwd(), "stdin": sys.stdin.read()}
    print(json.dumps(seen | {"pid": os.getpid(), "import_path": sys.path}))
    return 7
"""
STANDIN_STATUS = 7

STANDIN_LLAMA_SERVER = """
import http.server, signal, sys

class Handler(http.server.BaseHTTPRequestHandler):
    statuses = [503, 503]  # Loading the model.

    def do_GET(self):
        self.send_response(self.statuses.pop() if self.statuses else 200)
        self.end_headers()

signal.signal(signal.SIGTERM, signal.SIG_IGN)  # As the real one does while it streams.
print("noise on stdout", flush=True)
port = int(sys.argv[sys.argv.index("--port") + 1])
http.server.HTTPServer(("127.0.0.1", port), Handler).serve_forever()
"""


@contextmanager
def started(*command, cwd=None, **variables):
    environment = os.environ | {"CRECHE_PYTHON": sys.executable, "PIP_NO_INDEX": "1"}
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=environment | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run(*command, **options):
    with started(*command, **options) as process:
        stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "a checkout"
    shutil.copytree(SCRIPTS, root / "scripts")
    (root / "pyproject.toml").write_text(PYPROJECT)
    (root / "backend.py").write_text(BACKEND)
    (root / "standin").mkdir()
    (root / "standin/__init__.py").write_text(STANDIN)
    return root


@pytest.fixture
def bare_path(tmp_path):
    """A folder to use as PATH, holding only the utilities that the scripts rely on."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for utility in ("cat", "cksum", "readlink"):
        (folder / utility).symlink_to(shutil.which(utility))
    return folder


@pytest.mark.slow
def test_the_first_run_sets_up_and_then_becomes_the_command(checkout, tmp_path, bare_path):
    link = tmp_path / "link"
    link.symlink_to(checkout / "scripts/creche")
    workspace = tmp_path / "a workspace"
    workspace.mkdir()
    for module in ("json", "pip", "standin", "subprocess", "venv"):
        (workspace / f"{module}.py").write_text("raise SystemExit('imported from the workspace')")

    with started(link, "two words", "", cwd=workspace, PYTHONPATH=".") as first:
        stdout, stderr = first.communicate("piped text")

    assert first.returncode == STANDIN_STATUS, stderr
    assert "setting up" in stderr
    seen = json.loads(stdout)
    assert not {"", ".", str(workspace)} & set(seen.pop("import_path"))
    assert seen == {
        "args": ["two words", ""],
        "cwd": str(workspace),
        "stdin": "piped text",
        "pid": first.pid,
    }

    # From then on it is silent, and does not so much as look for a Python.
    second = run(link, CRECHE_PYTHON="", PATH=bare_path)
    assert (second.returncode, second.stderr) == (STANDIN_STATUS, "")

    # The development tools were left for scripts/test to install.
    tests = run(checkout / "scripts/test")
    assert tests.returncode == 1
    assert "missing-dev-tool" in tests.stderr
    assert "set-up failed" in tests.stderr


@pytest.mark.slow
def test_two_first_runs_at_once_set_up_once(checkout):
    creche = checkout / "scripts/creche"
    with started(creche) as one, started(creche) as other:
        progress = one.communicate("")[1] + other.communicate("")[1]
    assert (one.returncode, other.returncode) == (STANDIN_STATUS, STANDIN_STATUS), progress
    assert progress.count("setting up") == 1


@pytest.mark.slow
def test_a_killed_first_run_is_started_over(checkout):
    creche = checkout / "scripts/creche"
    assert run(creche, DIE_WHILE_INSTALLING=1).returncode == -signal.SIGKILL
    assert run(creche).returncode == STANDIN_STATUS


@pytest.mark.slow
def test_changed_requirements_are_installed_and_pins_obeyed(checkout):
    creche = checkout / "scripts/creche"
    assert run(creche).returncode == STANDIN_STATUS

    (checkout / "pyproject.toml").write_text(f"{PYPROJECT}# Edited.\n")
    after_edit = run(creche)
    assert after_edit.returncode == STANDIN_STATUS
    assert "setting up" in after_edit.stderr

    (checkout / "scripts/constraints.txt").write_text("standin==2\n")
    after_pin = run(creche)
    assert after_pin.returncode == 1
    assert "conflict" in after_pin.stderr


def test_having_no_suitable_python_is_explained(checkout, bare_path):
    write_program(bare_path / "python3", "#!/bin/sh\nexit 1\n")
    result = run(checkout / "scripts/creche", CRECHE_PYTHON="", PATH=bare_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no Python 3.11 or newer" in result.stderr


def test_a_chosen_python_that_does_not_run_is_not_replaced_by_another(checkout):
    result = run(checkout / "scripts/creche", CRECHE_PYTHON="/no/such/python")
    assert result.returncode == 1
    assert "CRECHE_PYTHON is '/no/such/python'" in result.stderr


def test_a_python_command_that_does_not_run_is_passed_over(bare_path):
    write_program(bare_path / "python3", "#!/bin/sh\nexit 127\n")
    (bare_path / "python3.11").symlink_to(sys.executable)
    result = run(SCRIPTS / "local-model", "--help", CRECHE_PYTHON="", PATH=bare_path)
    assert result.returncode == 0, result.stderr


def test_every_dependency_is_pinned():
    lines = (SCRIPTS / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    pinned = {pin.name for pin in pins if pin.marker is None or pin.marker.evaluate()}

    try:
        wanted = [(metadata.distribution("creche"), "dev")]
    except metadata.PackageNotFoundError:
        pytest.skip("creche is not installed here; scripts/test installs it")
    needed = set()
    for distribution, extra in wanted:
        for requirement in map(Requirement, distribution.requires or []):
            applies = requirement.marker is None or requirement.marker.evaluate({"extra": extra})
            for extra_of_it in ("", *requirement.extras):
                key = (canonicalize_name(requirement.name), extra_of_it)
                if applies and key not in needed:
                    needed.add(key)
                    wanted.append((metadata.distribution(requirement.name), extra_of_it))
    assert {name for name, _ in needed} - pinned == set()


@pytest.fixture
def model_machine(tmp_path, bare_path):
    """The variables of a machine with an empty cache and a stand-in llama-server."""
    (bare_path / "server.py").write_text(STANDIN_LLAMA_SERVER)
    write_program(
        bare_path / "llama-server",
        f'#!/bin/sh\nexec "{sys.executable}" "{bare_path}/server.py" "$@"\n',
    )
    return {"PATH": bare_path, "XDG_CACHE_HOME": tmp_path / "cache"}


@pytest.fixture
def local_model(checkout, model_machine):
    """scripts/local-model, already prepared by a converter that fetches nothing."""
    support = checkout / "scripts/support"
    (support / "converter-requirements.txt").write_text("pip\n")
    (support / "convert_model.py").write_text("import os, sys\nos.makedirs(sys.argv[1])\n")
    prepared = run(checkout / "scripts/local-model", "--prepare", **model_machine)
    assert (prepared.returncode, prepared.stdout) == (0, ""), prepared.stderr
    return checkout / "scripts/local-model"


def test_local_model_says_what_it_lacks(tmp_path, bare_path):
    result = run(SCRIPTS / "local-model", PATH=bare_path, XDG_CACHE_HOME=tmp_path)
    assert (result.returncode, result.stdout) == (3, "")
    assert "llama-server" in result.stderr
    assert "micromamba" in result.stderr


def test_local_model_check_fetches_nothing(model_machine):
    result = run(SCRIPTS / "local-model", "--check", **model_machine)
    assert result.returncode == 1
    assert "--prepare" in result.stderr
    assert not model_machine["XDG_CACHE_HOME"].exists()


def test_local_model_does_not_count_a_failed_conversion(local_model, model_machine):
    assert run(local_model, "--check", **model_machine).returncode == 0
    (local_model.parent / "support/convert_model.py").write_text(
        "import os, sys\nos.makedirs(sys.argv[1])\nopen(sys.argv[2], 'w')\nsys.exit(1)\n"
    )
    assert run(local_model, "--prepare", **model_machine).returncode == 1
    assert run(local_model, "--check", **model_machine).returncode == 1


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_local_model_prints_one_url_and_ends_with_its_server(local_model, model_machine, ending):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with started(local_model, **model_machine) as script:
        url = script.stdout.readline().rstrip("\n")
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/v1", url)
        with direct.open(f"{url}/models") as response:
            assert response.status == 200

        script.send_signal(ending)
        assert script.stdout.read() == ""
        # The server shares this pipe, so it only reaches its end once the server is gone.
        script.communicate(timeout=30)


def test_local_model_refuses_a_port_that_is_taken(local_model, model_machine):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run(local_model, "--port", str(taken.getsockname()[1]), **model_machine)
    assert (result.returncode, result.stdout) == (1, "")
    assert "in use" in result.stderr


def test_local_model_reports_a_server_that_does_not_start(local_model, model_machine):
    write_program(model_machine["PATH"] / "llama-server", "#!/bin/sh\nexit 9\n")
    result = run(local_model, **model_machine)
    assert (result.returncode, result.stdout) == (1, "")
    assert "llama-server ended with status 9" in result.stderr
