"""Which of the changes between two checkpoints were whose doing. These are pure rules."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from attrs import frozen

from owners.workspace.checkpoints import coverage
from owners.workspace.checkpoints.gitdata import DERIVED, Scope
from owners.workspace.checkpoints.trees import Change, is_a
from owners.workspace.folders import above, is_within
from store.tables.checkpoints import Span

OF_A_JOB = "changed while only a background job was running"
LATE = "changed after the agent's last call had ended"
NEARBY = "changed while a session in another folder could have done it"
A_REMNANT = "may be all that is left of something that no checkpoint covered"
REPACKED = "went when git repacked its objects"
IN_COMMON = "is shared with your other checkouts, where you may have changed it"
SHARED = "changed while session {} was at work there too"

_A_PACK = re.compile(r"(.*)/objects/pack/[^/]+\.pack")


class Times(NamedTuple):
    written: int
    changed: int
    """That is in any way, as by a move. Both are in nanoseconds."""


def worth_keeping(
    changes: Sequence[Change], scope: Scope, others_branches: Collection[str]
) -> Iterator[Change]:
    """Of a repository that was there before: what has moved, and what data it has lost."""
    new = {change.path for change in changes if change.before is None}
    repacked = {found[1] for path in new if (found := _A_PACK.fullmatch(path))}
    for change in changes:
        store, name = scope.store_of(change.path), change.path.removeprefix(f"{scope.store}/")
        if change.gap in (coverage.REBUILT, coverage.OURS) and change.before is None:
            continue
        is_pointer = change.path == store and not is_a("folder", change.before)
        is_new_module = change.path.startswith(f"{store}/modules") and any(
            f"{folder}/HEAD" in new and folder in new
            for folder in (change.path, *above(change.path))
        )
        is_object = change.path.startswith(f"{store}/objects/")
        if not store or store in new or is_pointer or is_new_module:
            yield change
        elif scope.is_state(change.path):
            if not (change.after and name in others_branches):
                yield change
        elif change.before and (is_object or not change.after) and not DERIVED.search(change.path):
            yield change._replace(is_data=True, doubt=REPACKED * (is_object and store in repacked))


def doubts(
    changes: Sequence[Change], times: Mapping[str, Times], began: int, idle_since: int
) -> dict[str, str]:
    """What the files' own times say against taking them back. `idle_since` may be 0."""
    lost = {change.gap for change in changes if is_a("skipped", change.before) and not change.after}
    is_dear = bool(lost - {coverage.REBUILT, coverage.BUILT})
    found = {}
    for change in (each for each in changes if each.node.kind != "folder"):
        if 0 < idle_since < times[change.path].changed:
            found[change.path] = LATE
        elif lost and not change.before and (is_dear or times[change.path].written < began):
            found[change.path] = A_REMNANT
    return found


@frozen
class Evidence:
    scope: Scope
    spans: Sequence[Span]
    """One for each session that was at work."""
    written: Mapping[str, str]
    """For a path that was named beforehand, which session did. Empty is the user."""
    ran: Collection[str]
    """The sessions that ran something that could have changed any file."""
    doubts: Mapping[str, str]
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
            own_doubt = change.doubt or self.doubts.get(change.path, "")
            if writer in span.writers:
                yield change._replace(doubt=own_doubt * (own_doubt == LATE))
            elif writer is None and span in suspects:
                yield change._replace(doubt=doubt or self._from_outside(change) or own_doubt)

    def _from_outside(self, change: Change) -> str:
        """Why it may have been done from another folder."""
        scope, others = self.scope, self.neighbours
        if not (scope.store and is_within(change.path, scope.store)):
            return NEARBY * any(is_within(change.path, other.workspace) for other in others)
        is_ours = change.path == f"{scope.store}/{self.own_branch}" or scope.is_own(change.path)
        if change.is_data or change.node.kind == "folder":
            return ""
        if any(other.own == scope.own for other in others):
            return NEARBY
        is_in_company = scope.own != scope.store or any(o.store == scope.store for o in others)
        return IN_COMMON * bool(is_in_company and change.after and not is_ours)
