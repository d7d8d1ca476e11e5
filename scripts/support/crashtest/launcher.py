"""Imports the daemon once, and forks it for each start, which takes a fifth of the time.

For each order on stdin it prints the daemon's pid, and later its exit status.
"""

import ctypes
import importlib
import json
import os
import signal
import sys
import time
import traceback
from typing import Any, NoReturn

from crashtest.sabotage import SABOTAGE
from daemon.cli import main
from store import crash

PR_SET_PDEATHSIG = 1
LAZY_IMPORTS = (
    "daemon.process",
    "owners.runtime.models.catalog.prices",
    "authlib.oauth2.client",
    "cryptography.hazmat.primitives.ciphers.aead",
)


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _arm(order: dict[str, Any]) -> None:
    log, real_point = os.open(order["passes"], os.O_WRONLY | os.O_APPEND), crash.crash_point

    def logged_point(name: str) -> None:
        os.write(log, f"{name}\n".encode())
        real_point(name)

    crash.crash_point = logged_point
    crash.ARMED, crash.FATAL_PASS = order["point"], str(order["nth"])  # as CRECHE_CRASH_AT would
    if library := os.environ.pop("LD_PRELOAD", None):
        settings = {"log": log, "nth": order["nth_sync"], "kills": order["sync_kills"]}
        for name, value in settings.items():
            ctypes.c_int.in_dll(ctypes.CDLL(library), f"crashtest_{name}").value = value


def _become_daemon(order: dict[str, Any]) -> NoReturn:
    try:
        _die_with_parent()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream in (1, 2):
            os.dup2(os.open(order["log"], os.O_WRONLY | os.O_APPEND), stream)
        os.environ.update(order["environment"])
        real_time = time.time_ns
        time.time_ns = lambda: real_time() + order["clock_ahead_ms"] * 10**6
        _arm(order)
        if order["sabotage"]:
            SABOTAGE[order["sabotage"]]()
        main(["serve"])
    except SystemExit as exit:
        os._exit(int(exit.code or 0))
    except BaseException:
        traceback.print_exc()
    os._exit(70)


def serve() -> None:
    _die_with_parent()
    for name in LAZY_IMPORTS:
        importlib.import_module(name)
    print(*sorted(crash.POINTS), flush=True)
    for line in sys.stdin:
        if (pid := os.fork()) == 0:
            _become_daemon(json.loads(line))
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    serve()
