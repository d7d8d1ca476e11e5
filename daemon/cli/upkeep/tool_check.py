"""The doctor's tool call: a real kernel, under the user's policy, in a scratch workspace."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import trio

from daemon.cli.upkeep.finding import Finding
from owners.common.secrets import redact
from owners.settings.groups import Snapshot
from owners.tools.toolbox import Toolbox
from owners.workspace.kernel.handle import Kernel, Kernels
from owners.workspace.sandbox import Sandbox
from owners.workspace.tools import kernel_tools

CALL_MS_MAX = 20_000
CELL = "await shell('echo $((6 * 7))')"  # Which takes each kind of process that a kernel has.

_REMEDY = "Mend that, or install creche with another build of Python. Then run `creche stop`."


def tools(settings: Snapshot) -> Finding:
    with TemporaryDirectory(prefix="creche-doctor-") as scratch:
        home, workspace = (Path(scratch, name).resolve() for name in ("home", "workspace"))
        home.mkdir()
        workspace.mkdir()
        return trio.run(_call, settings, home, workspace)


async def _allow(*_: object) -> None:
    """The cell is ours, so no approval is asked for."""


async def _call(settings: Snapshot, home: Path, workspace: Path) -> Finding:
    sandbox, secrets = Sandbox(home, lambda: settings.groups.policy), {*settings.secret_values()}
    kernels = Kernels(home / "output", trio.CapacityLimiter(1), lambda: secrets, sandbox)
    async with trio.open_nursery() as nursery:
        kernel = Kernel(kernels, nursery, "doctor", str(workspace), lambda: None, lambda _: None)
        toolbox: Toolbox = Toolbox(
            lambda: kernel_tools(kernel, toolbox), _allow, partial(redact, known=secrets)
        )
        arguments = {"code": CELL, "timeout_ms": CALL_MS_MAX}
        result = await toolbox.run("python", arguments, trio.Event())
        where = "in the sandbox" if kernel.view()["confined"] else "unconfined"
        await kernel.aclose()
    if sandbox.refusal:
        return Finding("skipped", "none may run without the sandbox")
    if result.status != "ok" or "42" not in result.output.split():
        return Finding("failed", result.output.partition(" Ask the user")[0].strip(), _REMEDY)
    return Finding("ok", f"a cell and a command ran {where}")
