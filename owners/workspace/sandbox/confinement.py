"""The terms on which one kernel runs, and starting a program on them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from owners.workspace.creche_kernel.confined import identify
from owners.workspace.sandbox.layout import Unconfinable, bare, lay_out
from owners.workspace.sandbox.mounts import SHARED, Access, Mounts, links_to, real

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

    def plan(self, environment: Mapping[str, str]) -> tuple[list[str], list[str]]:
        """Bubblewrap's options, and the arguments of `creche_kernel.confined`. This blocks.

        The variables are among the options, so that none acts on bubblewrap itself.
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
        return options, [identify(str(path)) for path in bound]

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
        mounts = lay_out(self.home, self.session_id, self.workspace, folders, environment)
        mounts.protect(real(self.bubblewrap))
        return mounts


def _user_cache() -> Path:
    named = os.environ.get("XDG_CACHE_HOME", "")
    return Path(named) if os.path.isabs(named) else Path.home() / ".cache"


def _own_cache() -> Path:
    return _user_cache() / "creche-sandbox"


def encode_options(options: Sequence[str]) -> bytes:
    """For `--args`. On a command line, any user could read the variables."""
    if any("\0" in option for option in options):
        raise Unconfinable("A variable or a path holds a NUL.")
    return b"".join(os.fsencode(option) + b"\0" for option in options)
