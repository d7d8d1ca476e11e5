"""The `work` commands."""

from pathlib import Path
from typing import Any

import click

from daemon.cli.declaring import FILLED, FOLDER, SESSION, TEXT, json_option, perform_with_daemon

_STATUSES = ["open", "active", "blocked", "done", "cancelled"]

_folder = click.option(
    "-C", "folder", type=FOLDER, metavar="DIR", help="The workspace. Default: the current folder."
)
_item = click.argument("item_id", type=FILLED, metavar="ID")
_notes = click.option("--notes", type=TEXT, metavar="TEXT", help="What the title has no room for.")
_assignee = click.option(
    "-s",
    "--session",
    type=SESSION,
    metavar="SESSION",
    help="Assign it to this session, and leave that a note. `none` for nobody.",
)


@click.group("work")
def group() -> None:
    """Keep a workspace's to-do list, which its agents share.

    \b
      creche work add "Fix the flaky login test"
      creche run "do the open work items"
    """


@group.command("list")
@_folder
@click.option("--all", "with_finished", is_flag=True, help="Finished items too.")
@json_option
def list_(folder: Path | None, with_finished: bool, as_json: bool) -> None:
    """List the items, active ones first.

    \b
      creche work list --all
    """
    from daemon.cli.work.items import Items

    perform_with_daemon(
        lambda client, screen: Items(client, screen, folder).show(with_finished, as_json)
    )


@group.command()
@click.argument("title", type=TEXT)
@_notes
@click.option("--parent", "parent_id", type=TEXT, metavar="ID", help="Make it part of this item.")
@_assignee
@_folder
@json_option
def add(folder: Path | None, session: str | None, as_json: bool, **fields: Any) -> None:
    """Add an item. It wakes no agent, unless -s assigns it to one.

    \b
      creche work add "Fix the flaky login test" --notes "It fails one run in ten."
    """
    from daemon.cli.work.items import Items

    perform_with_daemon(
        lambda client, screen: Items(client, screen, folder).add(fields, session, as_json)
    )


@group.command()
@_item
@click.option("--title", type=TEXT, metavar="TEXT")
@_notes
@click.option("--status", type=click.Choice(_STATUSES, case_sensitive=False))
@_assignee
@_folder
def edit(item_id: str, folder: Path | None, session: str | None, **fields: Any) -> None:
    """Change an item.

    \b
      creche work edit 3 --status blocked --notes "Waits for the new API key."
    """
    from daemon.cli.work.items import Items

    if all(value is None for value in (session, *fields.values())):
        raise click.UsageError("Say what to change: --title, --notes, --status or -s.")
    perform_with_daemon(
        lambda client, screen: Items(client, screen, folder).edit(item_id, fields, session)
    )


@group.command()
@_item
@_folder
def done(item_id: str, folder: Path | None) -> None:
    """Mark an item as done.

    \b
      creche work done 3
    """
    from daemon.cli.work.items import Items

    perform_with_daemon(
        lambda client, screen: Items(client, screen, folder).edit(item_id, {"status": "done"})
    )


@group.command()
@_item
@_folder
def remove(item_id: str, folder: Path | None) -> None:
    """Delete an item that has no parts.

    \b
      creche work remove 3
    """
    from daemon.cli.work.items import Items

    perform_with_daemon(lambda client, screen: Items(client, screen, folder).remove(item_id))
