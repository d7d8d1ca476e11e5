"""Running git in a repository that nobody has vouched for.

A repository's configuration can name programs, and even `git status` runs some of them. Each way
in is shut here, or by the choice of command:

    file system monitor, hooks     overridden, whichever file sets them
    clean, smudge, process filters each driver that git lists is overridden with nothing
    lazy fetches                   turned off; for a git too old for that, no transport is allowed
    pager                          turned off
    aliases                        cannot replace the built-in commands, which are all that we use
    textconv, external diff, gpg   no command of ours shows a diff or a signature
    submodules                     have drivers of their own, so no command of ours enters one
"""

import os
import secrets
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Self

import trio
from attrs import evolve, frozen

from owners.runtime.workspaces import Workers
from store.rows import Reason

OUTPUT_BYTES_MAX = 8 * 2**20
COMPLAINT_BYTES_MAX = 4096
EXIT_SECONDS_MAX = 1.0

# Enough to find the user's own `safe.directory` and ignore rules.
_INHERITED = (
    "HOME",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)
# Unlike `-c`, `--config-env` takes a key with "=" in it. And a git that is too old for it
# refuses to run, where it would ignore GIT_CONFIG_COUNT.
_OVERRIDES = ("--config-env=core.fsmonitor=EMPTY", "--config-env=core.hooksPath=NOWHERE")


class Failed(Exception):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = Reason(code, detail)


def environment(inherited: Mapping[str, str]) -> dict[str, str]:
    search_path = filter(os.path.isabs, inherited.get("PATH", os.defpath).split(os.pathsep))
    return {name: inherited[name] for name in _INHERITED if name in inherited} | {
        "PATH": os.pathsep.join(search_path) or os.devnull,  # an empty one means "here"
        "LC_ALL": "C",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_NO_LAZY_FETCH": "1",
        # A repository can name a remote helper after any protocol it can guess, the empty one too.
        "GIT_ALLOW_PROTOCOL": secrets.token_hex(),
        "EMPTY": "",
        "NOWHERE": os.devnull,
    }


def filter_overrides(config_keys: Sequence[str]) -> list[str]:
    drivers = {key.rpartition(".")[0] for key in config_keys if key.startswith("filter.")}
    return [
        f"--config-env={driver}.{setting}=EMPTY"
        for driver in sorted(drivers)
        for setting in ("clean", "smudge", "process", "required")
    ]


def explain(complaint: bytes) -> Failed:
    """In our own words, since git's can quote the configuration, secrets and all."""
    if b"dubious ownership" in complaint or b"unsafe repository" in complaint:
        detail = "Another user owns this repository. If you trust it, add it to safe.directory."
        return Failed("git_dubious_ownership", detail)
    if b"unknown option: --config-env" in complaint:
        return Failed("git_too_old", "Reading a repository safely needs git 2.31 or later.")
    return Failed("git_failed", "Git cannot read this repository. `git status` may say why.")


@frozen
class Git:
    _argv: Sequence[str]
    _environment: Mapping[str, str]

    @classmethod
    async def open(cls, root: Path, workers: Workers) -> Self:
        variables = environment(os.environ)
        program = await workers.run("/", lambda: shutil.which("git", path=variables["PATH"]))
        if program is None:
            raise Failed("git_missing", "There is no git on the daemon's PATH.")
        git = cls([program, "--no-pager", "-C", str(root), *_OVERRIDES], variables)
        keys = os.fsdecode(await git.run("config", "--list", "--name-only", "-z")).split("\0")
        return evolve(git, argv=[*git._argv, *filter_overrides(keys)])

    async def run(self, *arguments: str) -> bytes:
        """The command's output. The caller sets the deadline."""
        try:
            # Git changes folder itself: on a dead disk, doing it for git would hang the spawn.
            process = await trio.lowlevel.open_process(
                [*self._argv, *arguments],
                env=self._environment,
                cwd="/",
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise Failed("git_failed", f"Cannot start git: {error.strerror}.") from None
        try:
            return await _collect(process)
        finally:
            await _end(process)


async def _collect(process: trio.Process) -> bytes:
    assert process.stdout and process.stderr
    output, complaint = bytearray(), bytearray()

    async def listen(stderr: trio.abc.ReceiveStream) -> None:
        async for data in stderr:
            complaint.extend(data[: COMPLAINT_BYTES_MAX - len(complaint)])

    async with trio.open_nursery() as nursery:
        nursery.start_soon(listen, process.stderr)
        async for data in process.stdout:
            output += data
            if len(output) > OUTPUT_BYTES_MAX:
                nursery.cancel_scope.cancel()
    if len(output) > OUTPUT_BYTES_MAX:
        raise Failed("git_output_too_large", "This repository has too many files to summarise.")
    if await process.wait() != 0:
        raise explain(bytes(complaint))
    return bytes(output)


async def _end(process: trio.Process) -> None:
    """Unlike `trio.run_process`, this gives up on a process that a dead disk keeps from dying."""
    assert process.stdout and process.stderr
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    with trio.move_on_after(EXIT_SECONDS_MAX, shield=True):
        await process.stdout.aclose()
        await process.stderr.aclose()
        await process.wait()
