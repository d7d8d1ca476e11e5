"""Opening a link, where the user would see it."""

import os
import re
import subprocess
import sys

from daemon.client.launching import environment_without_keys


def is_at_hand() -> bool:
    if any(map(os.environ.get, ("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"))):
        return False
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def visit(url: str) -> bool:
    """Returns whether it tried. In a process apart, as `webbrowser` may block or take the tty."""
    if not (is_at_hand() and re.fullmatch(r"https?://[!-~]+", url)):
        return False
    subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", url],
        env=environment_without_keys(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    return True
