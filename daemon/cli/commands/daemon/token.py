"""`creche token`"""

import fcntl
import json
import os
import secrets

import click

from daemon.cli.commands import Command
from daemon.cli.options import flag, json_option
from daemon.cli.render.screen import Screen
from daemon.client import lifecycle
from daemon.client.errors import ClientError, NoDaemon, Unavailable
from daemon.client.launching import polling
from daemon.client.link import Link, Request
from daemon.home import Home
from store.files import sync_directory, write_private

TOKEN_BYTES = 32


@click.command(cls=Command)
@flag("--rotate", "Replace it, and print neither.")
@json_option
def token(home: Home, screen: Screen, rotate: bool) -> None:
    """Print the API's token, or replace it.

    Whoever has the token can run commands as you. Replacing it signs every browser out. Agents and
    commands that are running go on.

    \b
      creche token --rotate
      creche token --json | jq -r .url
    """
    if rotate:
        _rotate(home, screen)
        return
    live = home.live_record()
    if not ((record := live or home.last_record()) and record.token):
        raise _none_yet(home)
    # A stopped daemon's port may be anybody's.
    screen.json({"token": record.token, "url": live and live.url})
    screen.result(record.token)


def _none_yet(home: Home) -> ClientError:
    return ClientError(f"{home.root} has no token yet. The daemon makes one when it starts.")


def _rotate(home: Home, screen: Screen) -> None:
    if not home.root.is_dir():
        raise _none_yet(home)
    polls = polling(lifecycle.START_SECONDS_MAX)
    if not any(_rotate_on_disk(home) or _rotate_in_daemon(home) for _ in polls):
        raise ClientError("The daemon is not ready. Run `creche stop`, and try again.")
    screen.json({"rotated": True})
    screen.report("Replaced the token. Browsers are signed out: `creche web` signs one in.")


def _rotate_on_disk(home: Home) -> bool:
    """False if a daemon has the home. The lock is shared, so that we are not taken for one."""
    with open(os.open(home.lock, os.O_RDONLY | os.O_CREAT, 0o600), "rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        if (record := home.last_record()) is None:
            raise _none_yet(home)
        fields = record._asdict() | {"token": secrets.token_urlsafe(TOKEN_BYTES)}
        staged = home.record.with_name(f".{home.record.name}.{os.getpid()}")
        try:
            write_private(staged, json.dumps(fields, indent=2).encode() + b"\n")
            staged.replace(home.record)
        finally:
            staged.unlink(missing_ok=True)
        sync_directory(home.root)
        return True


def _rotate_in_daemon(home: Home) -> bool:
    """False if none is ready, as while one starts or stops."""
    try:
        Link(home).send(Request("POST", "/server/token"))
    except NoDaemon:
        return False
    except Unavailable as error:
        raise ClientError(f"{error}\nThe token may not have changed. Try again.") from None
    return True
