"""The commands that look after an installation. None of them starts a daemon."""

import click
from click.shell_completion import get_completion_class

from daemon.cli.commands import Command
from daemon.cli.render.screen import Screen


@click.command(cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(screen: Screen, shell: str) -> None:
    """Print a shell's script for completion with Tab.

    It completes commands, options and, while the daemon runs, session IDs.

    \b
      creche completion bash > ~/.creche.bash && echo '. ~/.creche.bash' >> ~/.bashrc
      creche completion zsh > ~/.creche.zsh && echo '. ~/.creche.zsh' >> ~/.zshrc
      creche completion fish > ~/.config/fish/completions/creche.fish
    """
    completer = get_completion_class(shell)
    assert completer is not None
    root = click.get_current_context().find_root().command
    screen.result(completer(root, {}, "creche", "_CRECHE_COMPLETE").source())
