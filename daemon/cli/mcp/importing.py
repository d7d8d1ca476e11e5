"""`creche mcp import`."""

from pathlib import Path

from attrs import frozen

from daemon.cli import asking
from daemon.cli.mcp import files
from daemon.cli.mcp.drafts import anchored
from daemon.cli.mcp.entries import Entry
from daemon.cli.mcp.expanding import Expander
from daemon.cli.mcp.saved import Saving, conclude
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.errors import ClientError, NoDaemon
from daemon.client.shapes import Application
from owners.settings.mcp import EACH_WORKSPACE


@frozen
class Import(Saving):
    file: str
    only: tuple[str, ...]
    folder: Path | None

    def carry_out(self, client: Client, screen: Screen) -> None:
        if self.file == "-" and asking.is_interactive():
            screen.note("Paste the JSON, and then press Ctrl-D on a line of its own.")
        file = files.read(self.file, self.folder)
        for project in file.other_projects:
            screen.note(f"Left out the servers of {project}. Import again from that folder.")
        names = [listed.name for listed in file.entries]
        if missing := [name for name in self.only if name not in names]:
            raise ClientError(f"No entry is named {missing[0]!r}. There are: {', '.join(names)}.")
        if not self.dry_run:
            client.settings("mcp")  # a daemon that cannot be had is no entry's fault
        applications, failed = [], []
        for listed in file.entries:
            if self.only and listed.name not in self.only:
                continue
            try:
                applications.append(self._take(client, screen, file, listed))
            except NoDaemon:
                raise
            except ClientError as error:
                screen.error(f"{listed.name!r} was not imported. {error}")
                failed.append(repr(listed.name))
        conclude(screen, applications)
        if self.dry_run:
            screen.note("Nothing was started or saved.")
        if failed:
            total = len(failed) + len(applications)
            raise ClientError(f"{len(failed)} of {total} failed: {', '.join(failed)}.")
        if not applications:
            raise ClientError("Nothing was imported.")

    def _take(
        self, client: Client, screen: Screen, file: files.File, listed: files.Listed
    ) -> Application | None:
        if not listed.name.strip():
            raise ClientError("Its name is empty.")
        expander = Expander(file.folder, screen, file.inputs)
        entry = Entry(listed.fields, expander, file.folder)
        draft = entry.draft()
        if draft.cwd or not self.in_workspace:
            # Even `npx` and `uv run` take what they run from their folder.
            draft = anchored(draft, file.folder, always=listed.is_a_projects)
        elif draft.command:
            draft.cwd = EACH_WORKSPACE
        facts = {
            "reads": [f"${name}" for name in sorted(expander.variables)],
            "skips": entry.ignored,
        }
        notes = (f"  {label:<6}{', '.join(items)}" for label, items in facts.items() if items)
        return self.save(client, screen, listed.name, draft, *notes)
