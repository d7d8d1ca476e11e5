"""The commands. To add one, put a `@click.command` or a `@click.group` in any module here.

A command's module is imported only when that command is given, so that none pays for another's.
The list of them, for `creche --help` and for the Tab key, is read from their source.
"""

import re
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import click

from daemon.cli.render.screen import EXIT_FAILED, EXIT_INTERRUPTED, Screen
from daemon.client.errors import ClientError
from daemon.home import Home

_DECLARATION = re.compile(
    r'^@click\.(?:command|group)\((?:"(?P<name>[\w-]+)")?.*?'
    r'^def (?P<function>\w+)\(.*?"""(?P<summary>[^\n]*?)(?:""")?$',
    re.MULTILINE | re.DOTALL,
)


class Unloaded(click.Command):
    def __init__(self, module: str, name: str | None, function: str, summary: str) -> None:
        super().__init__(name or function, help=summary)
        self._module, self._function = module, function

    def load(self) -> click.Command:
        command: click.Command = getattr(import_module(self._module), self._function)
        return command


def declared() -> Iterator[Unloaded]:
    for path in (folder := Path(__file__).parent).rglob("*.py"):
        parts = path.relative_to(folder).with_suffix("").parts
        module = ".".join([__name__, *parts]).removesuffix(".__init__")
        for found in _DECLARATION.finditer(path.read_text("utf-8")):
            yield Unloaded(module, **found.groupdict())


def with_home(command: Callable[..., int | None]) -> Callable[..., NoReturn]:
    """Gives a command the home and the screen, and makes an exit status of its result or error."""

    @wraps(command)
    def performed(**options: object) -> NoReturn:
        # Ctrl-C can land inside a constructor, and Python 3.13 reports the half-made object's end.
        sys.unraisablehook = lambda unraisable: None
        screen = Screen()
        try:
            sys.exit(command(Home.from_environment(), screen, **options))
        except (ClientError, OSError) as error:
            screen.error(str(error))
            sys.exit(EXIT_FAILED)
        except KeyboardInterrupt:
            screen.after_ctrl_c()
            sys.exit(EXIT_INTERRUPTED)

    return performed


def with_daemon(command: Callable[..., int | None]) -> Callable[..., NoReturn]:
    """The same, with a client for the home. Its first request starts the daemon if need be."""
    from daemon.cli.autostart import Autostart

    @with_home
    @wraps(command)
    def connected(home: Home, screen: Screen, **options: object) -> int | None:
        client = (autostart := Autostart(home, screen)).client()
        link = client.link
        link.when_absent = lambda: autostart.bring_back() if link.was_reached else autostart.start()
        return command(client, screen, **options)

    return connected
