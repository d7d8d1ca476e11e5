"""The `mcp` commands."""

from typing import Any

import click

from daemon.cli.declaring import FOLDER, TEXT, json_option, perform_with_daemon, together

_saving_options = together(
    click.option(
        "--in-workspace",
        is_flag=True,
        help="Run in each session's workspace, and so trust its files.",
    ),
    click.option("--replace", is_flag=True, help="Overwrite a server of the same name."),
    click.option("--no-check", is_flag=True, help="Save without connecting first."),
    click.option(
        "--allow-public-secrets",
        is_flag=True,
        help="Save arguments and URLs that seem to hold a credential.",
    ),
    click.option("--dry-run", is_flag=True, help="Show what would run. Start and save nothing."),
)


class _Add(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Without the --, an option of the server's, such as Docker's -e, would pass for ours."""
        ways_in = {"--", *ctx.help_option_names}
        if not any(word in ways_in or word.startswith(("http://", "https://")) for word in args):
            raise click.UsageError("After NAME, give an http(s) URL, or -- and a command.", ctx)
        return super().parse_args(ctx, args)


@click.group("mcp")
def group() -> None:
    """Add, import, list and remove MCP servers.

    \b
      creche mcp import .mcp.json
      creche mcp list
    """


@group.command("add", cls=_Add)
@click.argument("name", type=TEXT)
@click.argument("target", type=TEXT, nargs=-1, required=True, metavar="URL | -- COMMAND...")
@click.option(
    "-e",
    "--env",
    "variables",
    type=TEXT,
    multiple=True,
    metavar="NAME[=VALUE]",
    help="A variable for the command. Without a value, this shell's.",
)
@click.option(
    "-H",
    "--header",
    "headers",
    type=TEXT,
    multiple=True,
    metavar="'NAME: VALUE'",
    help="A header for the URL. ${VARIABLE} in it is expanded.",
)
@click.option(
    "--secret",
    "secrets",
    type=TEXT,
    multiple=True,
    metavar="NAME",
    help="A secret variable or header, read from a hidden prompt or a pipe.",
)
@click.option("--bearer", is_flag=True, help="A token for the URL, read in the same way.")
@click.option("-C", "folder", type=FOLDER, metavar="DIR", help="Always run in this folder.")
@click.option(
    "--timeout", type=click.IntRange(1, 300), metavar="SECONDS", help="To start. Default: 30."
)
@_saving_options
def add(**options: Any) -> None:
    """Connect to a server, and save it if that works.

    A command runs in no project's folder, unless it names a relative path: then it always runs
    in the current folder. Values that look like credentials are saved as secrets.

    \b
      creche mcp add memory -- npx -y @modelcontextprotocol/server-memory
      creche mcp add tracker --secret TRACKER_TOKEN -- ./bin/tracker-mcp
      creche mcp add docs https://example.com/mcp --bearer
    """
    from daemon.cli.mcp.adding import Addition

    perform_with_daemon(Addition(**options).carry_out)


@group.command("import")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--only", type=TEXT, multiple=True, metavar="NAME", help="Take only this entry.")
@click.option(
    "-C", "folder", type=FOLDER, metavar="DIR", help="The project that the entries belong to."
)
@_saving_options
def import_(**options: Any) -> None:
    """Copy servers from another tool's JSON file, or - for stdin.

    It reads the files of Claude Code, Claude Desktop, Cursor, VS Code, Windsurf and Gemini CLI.
    Each entry's command is shown and then run as you, so look at a stranger's file with --dry-run
    first. Later edits to the file change nothing until it is imported again.

    \b
      creche mcp import .mcp.json --dry-run
      creche mcp import ~/.cursor/mcp.json --only github --replace
    """
    from daemon.cli.mcp.importing import Import

    perform_with_daemon(Import(**options).carry_out)


@group.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the servers, and what each one runs.

    \b
      creche mcp list --json
    """
    from daemon.cli.mcp import saved

    perform_with_daemon(lambda client, screen: saved.show(client, screen, as_json=as_json))


@group.command("remove")
@click.argument("name", type=TEXT)
def remove(name: str) -> None:
    """Remove a server and its secrets.

    \b
      creche mcp remove docs
    """
    from daemon.cli.mcp import saved

    perform_with_daemon(lambda client, screen: saved.remove(client, screen, name))
