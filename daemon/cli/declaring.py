"""What the declarations of the commands share. `--help` loads this, so it imports little."""

import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from daemon.cli.screen import EXIT_FAILED, EXIT_INTERRUPTED, Screen
from daemon.client.errors import ClientError
from daemon.home import Home

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from daemon.client.api import Client


def _whole(argument: str) -> str:
    try:
        argument.encode()
    except UnicodeEncodeError:
        raise click.BadParameter("It is not UTF-8.") from None
    return argument


def _filled(argument: str) -> str:
    if not _whole(argument).strip():
        raise click.BadParameter("It is empty.")
    return argument


class _SessionName(click.ParamType[str]):
    name = "session"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return _whole(value)

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> "list[CompletionItem]":
        from daemon.cli.completing import session_ids

        return session_ids(Home.from_environment(), incomplete)


SESSION = _SessionName()
FILLED = click.types.FuncParamType(_filled)
TEXT = click.types.FuncParamType(_whole)
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
workspace_option = click.option(
    "-C",
    "folder",
    type=FOLDER,
    metavar="DIR",
    help="Work in this folder. Default: the current one, or with -s the session's.",
)


def together(*options: Any) -> Callable[[Any], Any]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


target_options = together(
    click.option(
        "-s", "--session", type=SESSION, metavar="SESSION", help="Wake this session, not a new one."
    ),
    click.option(
        "-C", "folder", type=FOLDER, metavar="DIR", help="The new session's folder. Default: this."
    ),
    click.option("-m", "--model", type=TEXT, metavar="MODEL", help="The new session's model."),
)


def perform(command: Callable[[Home, Screen], int | None]) -> NoReturn:
    # Ctrl-C can land inside a constructor, and Python 3.13 reports the half-made object's end.
    sys.unraisablehook = lambda unraisable: None
    screen = Screen()
    try:
        sys.exit(command(Home.from_environment(), screen))
    except (ClientError, OSError) as error:
        screen.error(str(error))
        sys.exit(EXIT_FAILED)
    except KeyboardInterrupt:
        screen.after_ctrl_c()
        sys.exit(EXIT_INTERRUPTED)


def perform_with_daemon(command: "Callable[[Client, Screen], int | None]") -> NoReturn:
    """The first request starts the daemon, if there is none."""

    def connected(home: Home, screen: Screen) -> int | None:
        from daemon.cli.keeper import Keeper
        from daemon.client.api import Client
        from daemon.client.link import Link

        keeper = Keeper(home, screen)
        link = Link(home, when_delayed=keeper.explain_delay)
        link.when_absent = lambda: keeper.bring_back() if link.was_reached else keeper.start()
        return command(Client(link), screen)

    perform(connected)
