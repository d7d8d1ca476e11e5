"""Declares the commands that look after a home. None of them starts a daemon."""

from pathlib import Path

import click

from daemon.cli.declaring import json_option, perform

LOG_LINES_BY_DEFAULT = 50
LOG_LINES_MAX = 1_000_000


@click.command()
@click.argument("destination", type=click.Path(path_type=Path))
@json_option
def backup(destination: Path, as_json: bool) -> None:
    """Save every session, setting and key in one private archive.

    DESTINATION is a new .tar.gz file, or a folder to make one in. The daemon may go on working.
    The archive holds your API keys, so keep it out of any workspace.

    \b
      creche backup ~/backups/
      creche backup /mnt/safe/creche.tar.gz

    To restore it:

    \b
      creche stop && mv ~/.creche ~/.creche.old
      mkdir -m 700 ~/.creche && tar -xzf /mnt/safe/creche.tar.gz -C ~/.creche
    """
    from daemon.cli.upkeep.archiving import back_up

    perform(lambda home, screen: back_up(home, screen, destination, as_json))


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Go on printing, until Ctrl-C.")
@click.option(
    "-n",
    "count",
    type=click.IntRange(0, LOG_LINES_MAX),
    default=LOG_LINES_BY_DEFAULT,
    metavar="N",
    help="Begin with this many records.",
    show_default=True,
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each record.")
def logs(follow: bool, count: int, as_json: bool) -> None:
    """Print the end of the daemon's log.

    \b
      creche logs -n 200
      creche logs --follow | grep ERROR
    """
    from daemon.cli.upkeep.tailing import show

    perform(lambda home, screen: show(home, screen, count, follow, as_json))


@click.command()
@click.option("--offline", is_flag=True, help="Do not ask the provider.")
@json_option
def doctor(offline: bool, as_json: bool) -> None:
    """Check this installation, and say how to mend what is wrong.

    It changes nothing. It asks the default profile's endpoint for its list of models, which costs
    no tokens, and no other host. It exits 1 if a check fails.

    \b
      creche doctor
      creche doctor --offline --json
    """
    from daemon.cli.upkeep.examining import examine

    perform(lambda home, screen: examine(home, screen, offline, as_json))


@click.command()
@json_option
def repair(as_json: bool) -> None:
    """Mend a damaged database.

    It copies all that can be read into a new file, with every index made afresh, keeps the old
    file, and says what is missing. It exits 1 if anything is. The daemon must be stopped.

    \b
      creche stop && creche repair
    """
    from daemon.cli.upkeep import repairing

    perform(lambda home, screen: repairing.repair(home, screen, as_json))


@click.command()
@click.option("--rotate", is_flag=True, help="Replace it, and print neither.")
@json_option
def token(rotate: bool, as_json: bool) -> None:
    """Print the API's token, or replace it.

    Whoever has the token can run commands as you. Replacing it signs every browser out. Agents and
    commands that are running go on.

    \b
      creche token --rotate
      creche token --json | jq -r .url
    """
    from daemon.cli.upkeep import rotating

    action = rotating.rotate if rotate else rotating.show
    perform(lambda home, screen: action(home, screen, as_json))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's script for completion with Tab.

    It completes commands, options and, while the daemon runs, session IDs.

    \b
      creche completion bash > ~/.creche.bash && echo '. ~/.creche.bash' >> ~/.bashrc
      creche completion zsh > ~/.creche.zsh && echo '. ~/.creche.zsh' >> ~/.zshrc
      creche completion fish > ~/.config/fish/completions/creche.fish
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer is not None
    script = completer(context.find_root().command, {}, "creche", "_CRECHE_COMPLETE").source()
    perform(lambda home, screen: screen.result(script))


COMMANDS = [backup, logs, doctor, repair, token, completion]
