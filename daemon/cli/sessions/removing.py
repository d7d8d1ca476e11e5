"""`creche rm`"""

from collections.abc import Sequence

import click
from attrs import frozen

from daemon.cli import asking
from daemon.cli.screen import EXIT_FAILED, Screen, spelled_out
from daemon.cli.wording import counted
from daemon.client.api import Client
from daemon.client.errors import ClientError, Refused, Unavailable
from daemon.client.family import Family, read_family


def _members(family: Family) -> set[str]:
    return {row.id for row in (family.head, *family.descendants)}


def _described(family: Family) -> str:
    count = len(family.descendants)
    more = f", with {counted(count, 'sub-agent')}" if count else ""
    return spelled_out(f"{family.head_id} ({family.head.name or 'empty'}){more}")


@frozen
class Removal:
    prefixes: Sequence[str]
    is_confirmed: bool
    force: bool
    as_json: bool

    def carry_out(self, client: Client, screen: Screen) -> int:
        """Every name is checked before anything is deleted."""
        if not (self.is_confirmed or (asking.is_interactive() and screen.is_watched)):
            raise click.UsageError("There is no terminal to ask on. To delete, add --yes.")
        ids = dict.fromkeys(map(client.resolve_session, self.prefixes))
        named = [read_family(client, each) for each in ids]
        below = {row.id for family in named for row in family.descendants}
        families = [family for family in named if family.head_id not in below]
        for family in families:
            self._require_rest(family)
        if not (self.is_confirmed or self._confirm(screen, families)):
            screen.note("Nothing was deleted.")
            return EXIT_FAILED
        deleted, failed = list[str](), list[str]()
        for family in families:
            try:
                self._delete(client, family)
            except ClientError as error:
                failed.append(family.head_id)
                doubt = " `creche sessions` shows what is left." * isinstance(error, Unavailable)
                screen.error(f"Could not delete {family.head_id}: {error}{doubt}")
            else:
                deleted += sorted(_members(family))
                if not self.as_json:
                    screen.report(f"Deleted {_described(family)}.")
        if self.as_json:
            screen.json({"deleted": deleted, "failed": failed})
        return EXIT_FAILED if failed else 0

    def _require_rest(self, family: Family) -> None:
        if not (self.force or family.is_at_rest):
            raise ClientError(f"{_described(family)} is working. Wait for it, or add --force.")

    def _confirm(self, screen: Screen, families: Sequence[Family]) -> bool:
        for family in families:
            screen.line(_described(family))
        asking.discard_typed_ahead()
        return asking.ask(screen, "Delete for good? [y/N]").lower() in ("y", "yes")

    def _delete(self, client: Client, agreed: Family) -> None:
        """It is read again, since the question may have been open for a long time."""
        seen, family = client.session(agreed.head_id), read_family(client, agreed.head_id)
        if not _members(family) <= _members(agreed):
            raise ClientError("It has a new sub-agent. Try again.")
        self._require_rest(family)
        try:
            if not (family.descendants or self.force):
                client.delete_session(seen)  # which the daemon refuses if work has just come
            elif (result := client.delete_subtree(seen))["state"] != "complete":
                left = (
                    f"\n  {row['id']}: {row['reason']['detail']}" for row in result["remaining"]
                )
                raise ClientError(f"Some of it is left. Try again.{''.join(left)}")
        except Refused as refusal:
            if refusal.status != 412:
                raise
            raise ClientError("It has just been changed by someone else. Try again.") from None
