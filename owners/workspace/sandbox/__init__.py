"""The sandbox: whether bubblewrap works here, and the terms on which each kernel then runs."""

import math
import os
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import trio
from attrs import frozen

from owners.settings.policy import Policy
from owners.workspace.creche_kernel.confined import identify
from owners.workspace.sandbox import layout
from owners.workspace.sandbox.layout import SHARED, Access, Mounts, bare, links_to, real

PROBE_SECONDS_MAX = 20.0
PROBE_AGAIN_SECONDS = 60.0
COMPLAINT_CHARS_MAX = 500

# Ahead of the daemon's PATH, which may well begin with some workspace's .venv.
_SYSTEM_PATH = ("/usr/bin", "/bin", "/usr/local/bin")

# As process 1 the reaper takes all the others with it, and none of them can stop it. That does the
# work of --die-with-parent, which would fire when the thread that spawned bubblewrap ends.
ISOLATION = ("--unshare-pid", "--as-pid-1", "--unshare-ipc", "--cap-drop", "ALL", "--chdir", "/")

SHARED_CACHES = ("~/.cargo/registry", "~/.cargo/git", "~/go/pkg", "~/.m2/repository")
# Installed programs run from these, or are hard links into them. So sandboxes have their own.
SEPARATE_CACHES = {
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "UV_CACHE_DIR": "uv",
    "GOCACHE": "go-build",
}
_TEMP_VARIABLES = ("TMPDIR", "TMP", "TEMP")
_CODE_VARIABLES = ("PATH", "PYTHONPATH", "BASH_ENV", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT")


class _Unavailable(Exception):
    """The message is the cause, and the way out."""


@frozen
class Confinement:
    bubblewrap: str
    home: Path
    session_id: str
    workspace: Path
    network: bool
    writable: frozenset[str] | None  # None stands for the package caches.

    def is_within(self, other: "Confinement") -> bool:
        """Whether this allows nothing that `other` does not."""
        if self.network and not other.network:
            return False
        if self.writable is None or other.writable is None:
            return self.writable in (other.writable, frozenset())
        return self.writable <= other.writable

    def plan(self, environment: Mapping[str, str]) -> tuple[bytes, list[str]]:
        """Bubblewrap's `--args`, and the arguments of `creche_kernel.confined`. This blocks.

        The variables are among the first, so that none acts on bubblewrap itself. On a command
        line, any user could read them.
        """
        variables = {
            name: "/tmp" if name in _TEMP_VARIABLES else value
            for name, value in environment.items()
        }
        if self.writable is None:
            variables |= {name: str(_own_cache() / each) for name, each in SEPARATE_CACHES.items()}
        mounts, fixed = self._mounts(environment), bare().rules
        options = [*ISOLATION, *mounts.options()]
        if not self.network:
            options.append("--unshare-net")
        for name, value in variables.items():
            options += ["--setenv", name, value]
        bound = (path for path, how in mounts.rules.items() if how in SHARED and path not in fixed)
        identities = [identify(str(path)) for path in bound]
        if any("\0" in option for option in options):
            raise layout.Unconfinable("A variable or a path holds a NUL.")
        return b"".join(os.fsencode(option) + b"\0" for option in options), identities

    def out_of_reach(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The environment, less its ways to code that the sandbox can write. This blocks."""
        mounts, safe = self._mounts(environment), dict(environment)

        def is_safe(path: Path) -> bool:
            steps = (*links_to(path), real(path))
            return path.is_absolute() and Access.WRITE not in map(mounts.access, steps)

        for name in _CODE_VARIABLES:
            if kept := [entry for entry in safe.pop(name, "").split(":") if is_safe(Path(entry))]:
                safe[name] = ":".join(kept)
        return {"PATH": os.defpath} | safe  # Bash's own default ends with the current folder.

    def _mounts(self, environment: Mapping[str, str]) -> Mounts:
        if self.writable is None:
            with suppress(OSError):
                _own_cache().mkdir(parents=True, exist_ok=True)
            folders = [_own_cache(), _user_cache() / "pip", *map(Path, SHARED_CACHES)]
        else:
            folders = [*map(Path, sorted(self.writable))]
        folders = [folder.expanduser() for folder in folders]
        mounts = layout.lay_out(self.home, self.session_id, self.workspace, folders, environment)
        mounts.protect(real(self.bubblewrap))
        return mounts


def _user_cache() -> Path:
    named = os.environ.get("XDG_CACHE_HOME", "")
    return Path(named) if os.path.isabs(named) else Path.home() / ".cache"


def _own_cache() -> Path:
    return _user_cache() / "creche-sandbox"


class Sandbox:
    def __init__(self, home: Path, policy: Callable[[], Policy]) -> None:
        self._home = home.absolute()
        self._policy = policy
        self._bubblewrap: str | None = None  # Set for good, once it has been seen to work.
        self._trouble: str | None = None
        self._probe_due = -math.inf
        self._probing = trio.Lock()

    @property
    def in_force(self) -> bool:
        """Until the first probe has ended, which every call waits for, this assumes the best."""
        return self._policy().sandbox != "off" and self._trouble is None

    @property
    def has_network(self) -> bool:
        return self._policy().sandbox_network

    @property
    def refusal(self) -> str | None:
        """Why no tool may run."""
        policy = self._policy()
        if policy.sandbox == "off":
            asked = "Set `sandbox` to auto, or `sandbox_network` to true."
            why = f"the policy turns off the network, and the sandbox that would do so. {asked}"
            return None if policy.sandbox_network else f"Tools do not run, because {why}"
        if self._trouble and policy.needs_sandbox:
            return f"Tools do not run, because the policy requires a sandbox. {self._trouble}"
        return None

    @property
    def warning(self) -> str | None:
        if self._trouble and self._policy().sandbox == "auto" and not self.refusal:
            return f"Tools run unconfined, with all of your rights. {self._trouble}"
        return self.refusal

    async def check(self) -> None:
        """Find out whether bubblewrap works, unless that is known or does not matter."""
        if self._bubblewrap or self._policy().sandbox == "off":
            return
        async with self._probing:
            if self._bubblewrap is None and trio.current_time() >= self._probe_due:
                try:
                    self._bubblewrap, self._trouble = await _probe(), None
                except _Unavailable as trouble:
                    self._trouble = str(trouble)
                    self._probe_due = trio.current_time() + PROBE_AGAIN_SECONDS

    def confinement(self, session_id: str, workspace: str) -> Confinement | None:
        """For a kernel that starts now. Good only after `check`."""
        policy = self._policy()
        if self._bubblewrap is None or policy.sandbox == "off":
            return None
        writable = None if policy.sandbox_writable is None else frozenset(policy.sandbox_writable)
        network, place = policy.sandbox_network, Path(workspace)
        return Confinement(self._bubblewrap, self._home, session_id, place, network, writable)


def _trial() -> list[str]:
    path = [*_SYSTEM_PATH, *filter(os.path.isabs, os.get_exec_path())]
    program = shutil.which(os.environ.get("CRECHE_BWRAP") or "bwrap", path=os.pathsep.join(path))
    if program is None:
        raise _Unavailable(
            "bubblewrap was not found. Install it (`apt install bubblewrap`, or the like), "
            "or name it in CRECHE_BWRAP."
        )
    return [os.path.realpath(program), *ISOLATION, *bare().options(), "/bin/sh", "-c", ":"]


async def _probe() -> str:
    """The path of a bubblewrap that has just made a sandbox."""
    if sys.platform != "linux":
        raise _Unavailable("The sandbox needs Linux. Run creche in a container or a VM.")
    complaint = "it did not answer"
    with trio.move_on_after(PROBE_SECONDS_MAX):
        try:
            argv = await trio.to_thread.run_sync(_trial, abandon_on_cancel=True)
            trial = await trio.run_process(
                argv, env={}, stdin=DEVNULL, stdout=DEVNULL, capture_stderr=True, check=False
            )
        except OSError as error:
            complaint = str(error)
        else:
            if trial.returncode == 0:
                return argv[0]
            complaint = trial.stderr.decode(errors="replace").strip()[:COMPLAINT_CHARS_MAX]
    raise _Unavailable(
        f"bubblewrap cannot make a sandbox here ({complaint}). Allow it user namespaces: see "
        "the sysctl user.max_user_namespaces, AppArmor's rules, or your container's options."
    )
