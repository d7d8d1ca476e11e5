"""Declares the commands that list, follow, search, copy, reload and end sessions."""

from pathlib import Path

import click

from daemon.cli.declaring import FILLED, SESSION, TEXT, json_option, perform_with_daemon

LISTED_BY_DEFAULT = 20
LISTED_MAX = 1_000_000
RECALLED_BY_DEFAULT = 10
RECALLED_MAX = 200
POSITION_MAX = 2**52

_folder_option = click.option(
    "-C",
    "folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),  # it may be gone by now
    metavar="DIR",
    help="Only the sessions of this folder.",
)
_count_option = click.option(
    "-n",
    "count",
    type=click.IntRange(1, LISTED_MAX),
    default=LISTED_BY_DEFAULT,
    metavar="N",
    help="How many to show.",
    show_default=True,
)


@click.command()
@click.argument("session", type=SESSION, required=False)
@_folder_option
@_count_option
@click.option("-a", "--all", "shows_all", is_flag=True, help="Show every one, archived or not.")
@json_option
def sessions(
    session: str | None, folder: Path | None, count: int, shows_all: bool, as_json: bool
) -> None:
    """List the latest sessions, each with its tree of sub-agents.

    With SESSION, only that one's family. Other commands take the IDs as they are shown here.

    \b
      creche sessions
      creche sessions -C . -n 5
      creche sessions --all --json | jq -r '.sessions[] | select(.outstanding).id'
    """
    from daemon.cli.sessions.listing import Listing

    if session is not None and folder:
        raise click.UsageError("SESSION and -C each choose what to list. Leave out one.")
    perform_with_daemon(Listing(session, folder, None if shows_all else count, as_json).show)


@click.command()
@click.argument("session", type=SESSION)
@click.option("-f", "--follow", is_flag=True, help="Stay for later turns too, until Ctrl-C.")
@click.option(
    "-n",
    "recalled",
    type=click.IntRange(0, RECALLED_MAX),
    default=RECALLED_BY_DEFAULT,
    metavar="N",
    help="Begin with this many earlier entries.",
    show_default=True,
)
@click.option(
    "--json", "as_json", is_flag=True, help="Print a JSON line for each approval and ending."
)
def attach(session: str, follow: bool, recalled: int, as_json: bool) -> None:
    """Watch a session until its work is done, and print its answer.

    The answer goes to stdout, and progress to stderr. On a terminal it asks for approvals. Ctrl-C
    only detaches. It exits 1 if the last turn did not complete.

    \b
      creche attach 019b2f6e-41d0
      creche attach 019b2f6e-41d0 > answer.md && echo done
    """
    from daemon.cli.sessions.attaching import Attachment

    perform_with_daemon(
        lambda client, screen: Attachment(client, screen, session, recalled, as_json).follow(follow)
    )


@click.command()
@click.argument("session", type=SESSION)
@click.option("--only", is_flag=True, help="Spare its sub-agents, whose results will wake it.")
@json_option
def interrupt(session: str, only: bool, as_json: bool) -> None:
    """Stop a session and its sub-agents.

    It withdraws their waiting messages, and returns once they have stopped. `creche continue` has
    the session go on.

    \b
      creche interrupt 019b2f6e-41d0
    """
    from daemon.cli.sessions.stopping import stop

    perform_with_daemon(lambda client, screen: stop(client, screen, session, only, as_json))


@click.command()
@click.argument("session", type=SESSION)
@click.option(
    "--at",
    "position",
    type=click.IntRange(1, POSITION_MAX),
    metavar="POSITION",
    help="Copy up to here, as `search` and `export` number it. Default: the end.",
)
@click.option("--name", type=FILLED, metavar="NAME", help="The copy's name.")
@json_option
def fork(session: str, position: int | None, name: str | None, as_json: bool) -> None:
    """Copy a conversation into a new session, and print its ID.

    The copy works in the same folder. No file is copied or put back.

    \b
      creche run -s "$(creche fork 019b2f6e-41d0)" "try it with a queue instead"
      creche fork 019b2f6e-41d0 --at 12 --name "Before the rewrite"
    """
    from daemon.cli.sessions import forking

    perform_with_daemon(
        lambda client, screen: forking.fork(client, screen, session, position, name, as_json)
    )


@click.command()
@click.argument("prefixes", type=SESSION, metavar="SESSION...", nargs=-1, required=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask. A script must give this.")
@click.option("--force", is_flag=True, help="Interrupt those that are working.")
@json_option
def rm(prefixes: tuple[str, ...], yes: bool, force: bool, as_json: bool) -> None:
    """Delete sessions and their sub-agents, for good.

    Their forks stay, and so do the files in their folders.

    \b
      creche rm 019b2f6e-41d0
      creche rm --yes --force 019b2f6e-41d0 019b2f70-0c3a
    """
    from daemon.cli.sessions.removing import Removal

    perform_with_daemon(Removal(prefixes, yes, force, as_json).carry_out)


@click.command()
@click.argument("words", type=TEXT, metavar="WORD...", nargs=-1, required=True)
@_folder_option
@_count_option
@json_option
def search(words: tuple[str, ...], folder: Path | None, count: int, as_json: bool) -> None:
    """Search every transcript, newest first.

    It finds the entries that hold every word, in any case and with any ending. Words in double
    quotes must be adjacent. It exits 1 if there are none.

    \b
      creche search flaky login
      creche search '"connection reset"' -C . -n 50
    """
    from daemon.cli.sessions.searching import find

    query = " ".join(words)
    perform_with_daemon(lambda client, screen: find(client, screen, query, folder, count, as_json))


@click.command()
@click.argument("session", type=SESSION)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with exact text and images.")
def export(session: str, as_json: bool) -> None:
    """Print a session's whole transcript, as Markdown or JSON.

    \b
      creche export 019b2f6e-41d0 > session.md
      creche export 019b2f6e-41d0 --json | jq '.entries | length'
    """
    from daemon.cli.sessions import exporting

    perform_with_daemon(lambda client, screen: exporting.export(client, screen, session, as_json))


@click.command()
@click.argument("session", type=SESSION, required=False)
def reload(session: str | None) -> None:
    """Bring sessions' skills and MCP servers up to date.

    A loaded session keeps its skills, instruction files and MCP servers until it is reloaded,
    which `creche run -s` also does. Without SESSION, every session that needs it is reloaded.

    \b
      creche reload
      creche reload 019b2f6e-41
    """
    from daemon.cli import reloading

    perform_with_daemon(lambda client, screen: reloading.reload(client, screen, session))


COMMANDS = [sessions, attach, interrupt, fork, rm, search, export, reload]
