"""The command line.

`commands` declares each command beside its work. `run` and `chat` show a session's work as it
happens, and `render` words and writes all output. The modules here are what commands share.
"""

import sys
from shlex import quote
from typing import Any

import click

from daemon.cli.commands import Unloaded, declared
from daemon.home import PROTOCOL


def _show_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import PackageNotFoundError, version

        try:
            click.echo(f"creche {version('creche')} (protocol {PROTOCOL})")
        except PackageNotFoundError:
            click.echo(f"creche, not installed (protocol {PROTOCOL})")
        context.exit()


class _ChatByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = {"--", *(flag for each in self.get_params(ctx) for flag in each.opts)}
        is_bare = not args and not ctx.resilient_parsing  # which a shell's completion sets
        if is_bare or (args and args[0].startswith("-") and args[0] not in own):
            args = ["chat", *args]
        elif args[:1] == ["help"] and not ctx.resilient_parsing:
            args = [*args[1:], "--help"]
        elif args and len(args[0].split()) > 1 and not ctx.resilient_parsing:
            ctx.fail(f"That is no command. To give it as a task: creche run {quote(args[0])}")
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, command.load() if isinstance(command, Unloaded) else command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ImportError as error:
            # A Python that is compiled without a library's headers just leaves its module out.
            if error.name not in sys.stdlib_module_names:
                raise
            raise click.ClickException(
                f"{sys.executable} lacks {error.name} ({error}). Install creche with another "
                "build of Python, such as uv's or conda-forge's."
            ) from None


@click.group(
    cls=_ChatByDefault,
    subcommand_metavar="[COMMAND] [ARGS]...",
    commands=list(declared()),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and exit.",
)
def main() -> None:
    """Run coding agents in a daemon that never loses what it has acknowledged.

    With no command, it opens a chat in the current folder, and takes the options of `creche chat`.

    \b
      creche
      creche --continue
      creche run "fix the failing test"
      creche web
    """
