"""Which of the changes between two checkpoints were whose doing. These are pure rules."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from attrs import frozen

from owners.workspace.checkpoints import coverage
from owners.workspace.checkpoints.gitdata import DERIVED, Scope
from owners.workspace.checkpoints.trees import Change, is_a
from owners.workspace.folders import above, is_within
from store.tables.checkpoints import Span

OF_A_JOB = "changed while only a background job was running"
LATE = "changed after the agent's last call had ended"
NEARBY = "changed while a session in another folder could have done it"
SHARED = "changed while session {} was at work there too"


def worth_keeping(
    changes: Sequence[Change], scope: Scope, others_branches: Collection[str]
) -> Iterator[Change]:
    """Of a repository that was there before: what has moved, and what data it has lost."""
    new = {change.path for change in changes if change.before is None}
    for change in changes:
        store, name = scope.store_of(change.path), change.path.removeprefix(f"{scope.store}/")
        is_lost = not change.after or change.path.startswith(f"{store}/objects/")
        if change.gap in (coverage.REBUILT, coverage.OURS) and change.after:
            continue
        if (
            not store
            or store in new
            or (change.path == store and not is_a("folder", change.before))
        ):
            yield change
        elif scope.is_state(change.path):
            if not (change.after and name in others_branches):
                yield change
        elif change.before and is_lost and not DERIVED.search(change.path):
            yield change._replace(is_data=True)


@frozen
class Evidence:
    scope: Scope
    spans: Sequence[Span]
    """One for each session that was at work."""
    written: Mapping[str, str]
    """For a path that was named beforehand, which session did. Empty is the user."""
    ran: Collection[str]
    """The sessions that ran something that could have changed any file."""
    late: Collection[str]
    neighbours: Collection[Scope]
    """The other workspaces that were worked in meanwhile."""
    own_branch: str

    def changes_of(self, span: Span, changes: Iterable[Change]) -> Iterator[Change]:
        suspects = [each for each in self.spans if set(each.writers) & set(self.ran)] or self.spans
        rival = next((each.session_id for each in suspects if each is not span), None)
        doubt = SHARED.format(rival) if rival else OF_A_JOB if span.is_job else ""
        made_for = {folder: who for path, who in self.written.items() for folder in above(path)}
        for change in changes:
            writer = self.written.get(change.path)
            if writer is None and change.before is None:
                writer = made_for.get(change.path)
            late = LATE if change.path in self.late else ""
            if writer in span.writers:
                yield change._replace(doubt=late)
            elif writer is None and span in suspects:
                nearby = (
                    NEARBY if any(self._is_in_reach(change, n) for n in self.neighbours) else ""
                )
                yield change._replace(doubt=doubt or nearby or late)

    def _is_in_reach(self, change: Change, other: Scope) -> bool:
        scope = self.scope
        if not (scope.store and is_within(change.path, scope.store)):
            return is_within(change.path, other.workspace)
        is_ours = change.path == f"{scope.store}/{self.own_branch}" or scope.is_own(change.path)
        is_apart = other.own != scope.own and is_ours
        return other.store == scope.store and not (is_apart or change.is_data)
