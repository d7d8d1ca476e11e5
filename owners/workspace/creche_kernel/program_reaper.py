"""A reaper for a foreign program, such as an MCP server. Its arguments are a folder and a command.

The program gets our stdin, stdout and stderr. Why it ended, or never began, is our last line there.
"""

from __future__ import annotations

import os
import signal
import sys

from .processes import describe_exit
from .reaper import guard


def main(lifeline: int) -> None:
    status = guard(_start, lifeline)
    if status is not None:
        sys.exit(f"[{describe_exit(os.waitstatus_to_exitcode(status))}]")


def _start() -> int:
    folder, *command = sys.argv[1:]
    try:
        os.chdir(folder)
    except OSError as error:
        sys.exit(f"Cannot enter the folder {folder}: {error.strerror}.")
    os.environ["PWD"] = folder
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawnp(command[0], command, os.environ, setsigdef=ignored_by_python)
    except OSError as error:
        sys.exit(
            f"Cannot run {command[0]}: {error.strerror}. The command must be one program, on the "
            "daemon's PATH or given by its full path, with its arguments apart."
        )
