"""`creche web`, and opening a link where the user would see it."""

import os
import re
import subprocess
import sys
from urllib.parse import urlencode

import click

from daemon.cli.commands import Command
from daemon.cli.options import SESSION, flag, json_option
from daemon.cli.render.screen import Screen
from daemon.client.api import Client
from daemon.client.decoding import decode, given
from daemon.client.launching import environment_without_keys
from daemon.client.link import Backoff, Link, Request


@click.command(cls=Command)
@click.argument("session", type=SESSION, required=False)
@flag("--no-open", "Only print the link.")
@json_option
def web(client: Client, screen: Screen, session: str | None, no_open: bool) -> None:
    """Open the web page, signed in.

    The link that it prints works once, within two minutes. That browser then stays signed in for
    30 days, or until `creche token --rotate`.

    \b
      creche web
      creche web 019b2f6e-41 --no-open
    """
    session_id = session and client.resolve_session(session)
    screen.json({"url": (url := _sign_in_link(client.link, session_id))})
    if is_opening := not (no_open or screen.wants_json) and has_browser():
        # Every user of the machine can see a browser's arguments.
        visit(_sign_in_link(client.link, session_id, same_user="true"))
    screen.aside("Opening your browser." if is_opening else "Open this within two minutes:")
    screen.result(url)


def _sign_in_link(link: Link, session_id: str | None, **query: str) -> str:
    """The ticket is in the fragment, which a browser sends to no server."""
    ticket = decode(link.send(Request("POST", "/web/tickets", query)).body.get("ticket"), str)
    fragment = urlencode(given(ticket=ticket, session=session_id))
    return f"{link.resolve(Backoff(None)).url}/#{fragment}"


def has_browser() -> bool:
    if any(map(os.environ.get, ("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"))):
        return False
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def visit(url: str) -> bool:
    """Returns whether it tried. In a process apart, as `webbrowser` may block or take the tty."""
    if not (has_browser() and re.fullmatch(r"https?://[!-~]+", url)):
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
