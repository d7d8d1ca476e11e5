"""How a kernel is started, with nothing of the daemon's in its environment, and ended."""

import os
import signal
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE
from typing import TypeVar

import trio
from attrs import frozen

from owners.common.secrets import SECRET_CHARS_MIN
from owners.settings.rules import looks_private
from owners.workspace import creche_kernel
from owners.workspace.creche_kernel.loader import Loader, command
from owners.workspace.sandbox import Confinement
from owners.workspace.sandbox.layout import installation

T = TypeVar("T")

LOOK_SECONDS_MAX = 20.0
EXIT_SECONDS_MAX = 2.0
LAST_WORDS_BYTES_MAX = 2000

# Read now, so that every kernel and reaper is of the daemon's release, whatever is installed later.
_PROGRAM = Loader.read(
    {
        f"creche_kernel.{path.stem}".removesuffix(".__init__"): str(path)
        for path in Path(creche_kernel.FOLDER).glob("[!.]*.py")
    }
).dumps()


def _python() -> str:
    """The one that creche's environment was made from. It outlasts that, and lacks its packages."""
    return getattr(sys, "_base_executable", sys.executable)


@frozen
class Launch:
    module: str  # Of `creche_kernel`.
    arguments: Sequence[str]
    environment: dict[str, str]
    greeting: dict[str, object]  # The first message that the kernel reads.
    confinement: Confinement | None = None

    async def spawn(self) -> trio.Process:
        """The program begins to run when something is first sent to its stdin."""
        pipes: list[tuple[int, bytes]] = []  # They need no disk, and every Python has them.
        pass_fds: list[int] = []

        def pipe(data: bytes) -> int:
            read_fd, write_fd = os.pipe()
            theirs.callback(os.close, read_fd)
            ours.callback(os.close, write_fd)
            pipes.append((write_fd, data))
            pass_fds.append(read_fd)
            return read_fd

        with ExitStack() as theirs, ExitStack() as ours:
            argv, arguments, environment = [], self.arguments, self.environment
            if self.confinement:
                options, arguments = await look(self.confinement.plan, environment)
                argv = [self.confinement.bubblewrap, "--args", str(pipe(options)), "--"]
                environment = {}
            # The program comes last, so it never runs in a sandbox that got half of its options.
            argv += [*command([_python(), "-S"], self.module, pipe(_PROGRAM)), *arguments]
            # In a session of its own it has no terminal, and Ctrl-C reaches only the daemon.
            process = await trio.lowlevel.open_process(
                argv,
                env=environment,
                cwd="/",
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                pass_fds=pass_fds,
                start_new_session=True,
            )
            ours.pop_all()
        assert process.stdin
        process.stdin = _Input(process.stdin, pipes)
        return process


class _Input(trio.abc.SendStream):
    """A process's stdin, and the pipes that it reads first. Closing this cuts the lifeline too.

    They are filled at the first send, so that whoever waits for an answer also waits for that.
    """

    def __init__(self, stdin: trio.abc.SendStream, pipes: list[tuple[int, bytes]]) -> None:
        self._stdin = stdin
        self._unsent = [(trio.lowlevel.FdStream(fd), data) for fd, data in pipes]
        self._pipes = [pipe for pipe, _ in self._unsent]

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        while self._unsent:
            pipe, preamble = self._unsent.pop(0)
            await pipe.send_all(preamble)
            if self._unsent:  # The last is the lifeline.
                pipe.close()
        await self._stdin.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stdin.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        await self._stdin.aclose()


async def look(how: Callable[..., T], *arguments: object) -> T:
    with trio.move_on_after(LOOK_SECONDS_MAX):
        return await trio.to_thread.run_sync(how, *arguments, abandon_on_cancel=True)
    raise TimeoutError("a folder that the sandbox needs does not answer")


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
    python, in_venv = _python(), sys.prefix != sys.base_prefix
    environment = without_secrets(os.environ if variables is None else variables, secrets)
    if in_venv:
        deactivate(environment, sys.prefix)
    greeting: dict[str, object] = {
        "workspace": workspace,
        "output_folder": str(output_folder.absolute()),
        "plain_python": [python] if in_venv else [python, "-S"],
        "confined": confinement is not None,
        "installation": [str(path) for path in installation()],
        "one_command": False,  # With no .venv, and no jobs.
    }
    return Launch("confined" if confinement else "reaper", (), environment, greeting, confinement)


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
