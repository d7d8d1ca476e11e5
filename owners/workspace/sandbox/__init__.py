"""The sandbox: whether bubblewrap works here, and what the policy then asks of a kernel."""

import math
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from subprocess import DEVNULL

import trio

from owners.settings.policy import Policy
from owners.workspace.sandbox.confinement import ISOLATION
from owners.workspace.sandbox.confinement import Confinement as Confinement
from owners.workspace.sandbox.layout import bare

PROBE_SECONDS_MAX = 20.0
PROBE_AGAIN_SECONDS = 60.0
COMPLAINT_CHARS_MAX = 500

# Ahead of the daemon's PATH, which may well begin with some workspace's .venv.
_SYSTEM_PATH = ("/usr/bin", "/bin", "/usr/local/bin")


class _Unavailable(Exception):
    """The message is the cause, and the way out."""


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
        network = policy.sandbox_network
        return Confinement(
            self._bubblewrap, self._home, session_id, Path(workspace), network, writable
        )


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
