"""How a kernel is started, with nothing of the daemon's in its environment, and ended."""

import os
import signal
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import PIPE
from typing import TypeVar

import trio
from attrs import frozen

from owners.runtime.kernel import creche_kernel
from owners.runtime.kernel.sandbox.confinement import Confinement, options_file
from owners.runtime.tools import SECRET_CHARS_MIN
from owners.settings.rules import looks_private

T = TypeVar("T")

LOOK_SECONDS_MAX = 20.0
EXIT_SECONDS_MAX = 2.0
LAST_WORDS_BYTES_MAX = 2000


@frozen
class Launch:
    argv: list[str]
    environment: dict[str, str]
    greeting: dict[str, object]  # The first message that the kernel reads.
    confinement: Confinement | None = None

    async def spawn(self) -> trio.Process:
        if self.confinement is None:
            return await _spawn(self.argv, self.environment)
        await look(_compile_kernel)
        options, arguments = await look(self.confinement.plan, self.environment)
        with options_file(options) as fd:
            argv = [self.confinement.bubblewrap, "--args", str(fd), "--", *self.argv, *arguments]
            return await _spawn(argv, {}, fd)


@cache
def _compile_kernel() -> None:
    """A confined kernel cannot save its own bytecode, and not every installer has made it."""
    import compileall

    compileall.compile_dir(creche_kernel.FOLDER, quiet=2, optimize=0)


async def look(how: Callable[..., T], *arguments: object) -> T:
    with trio.move_on_after(LOOK_SECONDS_MAX):
        return await trio.to_thread.run_sync(how, *arguments, abandon_on_cancel=True)
    raise TimeoutError("a folder that the sandbox needs does not answer")


async def _spawn(argv: list[str], environment: dict[str, str], *pass_fds: int) -> trio.Process:
    # In a session of its own it has no terminal, and Ctrl-C reaches only the daemon.
    return await trio.lowlevel.open_process(
        argv,
        env=environment,
        cwd="/",
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        pass_fds=pass_fds,
        start_new_session=True,
    )


async def hang_up(process: trio.Process) -> str:
    """Close its stdin, as a dead daemon would, and let it clean up. Returns its stderr."""
    assert process.stdin and process.stdout and process.stderr
    last_words = b""
    with trio.CancelScope(shield=True):
        await process.stdin.aclose()
        with trio.move_on_after(EXIT_SECONDS_MAX):
            await process.wait()
            last_words = bytes(await process.stderr.receive_some(LAST_WORDS_BYTES_MAX))
        if process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with trio.move_on_after(EXIT_SECONDS_MAX):
                await process.wait()
        await process.stdout.aclose()
        await process.stderr.aclose()
    return last_words.decode(errors="replace").strip()


def local_launch(
    workspace: str,
    output_folder: Path,
    secrets: Collection[str],
    variables: Mapping[str, str] | None,
    confinement: Confinement | None,
) -> Launch:
    in_venv = sys.prefix != sys.base_prefix
    # The Python that creche's environment was made from has none of that environment's packages.
    python = getattr(sys, "_base_executable", sys.executable)
    environment = without_secrets(os.environ if variables is None else variables, secrets)
    if in_venv:
        deactivate(environment, sys.prefix)
    return Launch(
        creche_kernel.command([python, "-S"], "confined" if confinement else "warden"),
        environment,
        {
            "workspace": workspace,
            "output_folder": str(output_folder.absolute()),
            "plain_python": [python] if in_venv else [python, "-S"],
            "confined": confinement is not None,
            "one_command": False,  # With no .venv, and no jobs.
        },
        confinement,
    )


def without_secrets(environment: Mapping[str, str], secrets: Collection[str]) -> dict[str, str]:
    def is_private(name: str, value: str) -> bool:
        if looks_private(name):
            return True
        # A placeholder key such as "local" must not cost the kernel its PATH.
        return any(
            secret in value if len(secret) >= SECRET_CHARS_MIN else secret == value
            for secret in secrets
            if secret
        )

    return {name: value for name, value in environment.items() if not is_private(name, value)}


def deactivate(environment: dict[str, str], prefix: str) -> None:
    """Remove the ways by which `pip` or `python` would find the environment at `prefix`."""
    for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV"):
        entries = environment.pop(name, "").split(os.pathsep)
        kept = [entry for entry in entries if not Path(entry).is_relative_to(prefix)]
        if any(kept):
            environment[name] = os.pathsep.join(kept)
