"""What an undo, a redo or an apply comes to, or why it is refused. It all blocks."""

import os
from collections.abc import Iterator, Mapping, Sequence

from attrs import Factory, frozen

from owners.common.refusal import Refusal
from owners.common.shapes import Json
from owners.workspace.checkpoints import history, restoring, trees
from owners.workspace.checkpoints.gitdata import DERIVED, Scope
from owners.workspace.checkpoints.history import Done
from owners.workspace.checkpoints.objects import Objects
from owners.workspace.checkpoints.trees import Change
from store.tables.checkpoints import Restore

NAMED_MAX = 20

_WAYS_OUT = {
    "undo": "Undo other paths, or force it: a redo then brings back what it overwrote.",
    "redo": "Move that edit aside first.",
    "apply": "Have the agent merge your latest commit, or move your edit aside.",
}


@frozen
class Undo:
    to: int | None = None
    """The turn whose end to go back to. By default, the one before the last that changed files."""
    paths: list[str] = Factory(list)
    force: bool = False


@frozen
class Plan:
    scope: Scope
    steps: Sequence[Change]
    subject: str
    outcome: Json
    note: str | None = None


def nothing(code: str, detail: str) -> Refusal:
    return Refusal("conflict", code, detail)


def _names(files: Sequence[Json], count: int) -> str:
    more = f", and {count - NAMED_MAX} more" if count > NAMED_MAX else ""
    return ", ".join(file["path"] for file in files[:NAMED_MAX]) + more


def steps_for(
    objects: Objects, kind: str, newest_first: Sequence[Change], scope: Scope, force: bool = False
) -> list[Change]:
    steps, conflicts = restoring.plan(objects, newest_first, overwrites=force)
    if not conflicts:
        return steps
    found = [{"path": history.shown(path, scope)} for path in conflicts]
    detail = (
        f"Nothing was changed, since another edit is in the way in {_names(found, len(found))}."
    )
    if kind == "undo" and all(map(scope.store_of, conflicts)):
        detail += " To take back only the files, give the workspace as the path."
    raise Refusal("conflict", f"{kind}_conflict", f"{detail} {_WAYS_OUT[kind]}")


def outcome(steps: Sequence[Change], scope: Scope, left: Mapping[str, str] = {}) -> Json:
    files = [history.entry(step, scope) for step in history.work_files(steps, scope)]
    return {
        "root": scope.top,
        "file_count": len(files),
        "files": history.listed(files),
        "repository": history.of_repository(steps, scope),
        "left": history.reasons(left, scope),
    }


def _note(what: str, result: Json) -> str:
    files = _names([*result["repository"], *result["files"]], result["file_count"]) or "no file"
    return f"The user {what}. That changed: {files}. Read a file again before you rely on it."


def _lost_objects(objects: Objects, done: Done) -> Iterator[Change]:
    """A branch may go back to commits that the user's `git gc` has since dropped."""
    folder = f"{done.scope.store}/objects"
    then = trees.find(objects, trees.root(done.span.tree), folder)
    for change in trees.compare(objects, then, None, folder):
        if not (change.gap or DERIVED.search(change.path) or os.path.lexists(change.path)):
            yield change._replace(is_data=True)


def undo(objects: Objects, past: Sequence[Done], order: Undo) -> Plan:
    def why_not(change: Change) -> str:
        return change.gap or ("" if order.force else change.doubt)

    def is_exhausted(turn: int) -> bool:
        """All that an undo would take of it has been taken."""
        some = [done for done in past if done.span.turn == turn]
        is_left = all(why_not(change) for done in some for change in done.changes)
        return is_left and any(done.was_undone for done in some)

    standing = history.in_last_workspace(past)
    chosen = [(done, some) for done in standing if (some := _part(done, order))]
    numbers = dict.fromkeys(done.span.turn for done, _ in chosen)
    to = next((n - 1 for n in numbers if not is_exhausted(n)), None)
    to = to if order.to is None else order.to
    chosen = [(done, some) for done, some in chosen if to is not None and done.span.turn > to]
    if not chosen:
        raise nothing("nothing_to_undo", "There is no such change to undo.")
    scope, taken = chosen[-1][0].scope, dict[str, list[str]]()
    changes, left = list[Change](), dict[str, str]()
    for done, some in chosen:
        left |= {change.path: why for change in some if (why := why_not(change))}
        changes += (sure := [change for change in some if not why_not(change)])
        taken[done.span.id] = [change.path for change in sure]
    if not changes:
        path, why = next(iter(left.items()))
        is_doubt = any(change.doubt and not change.gap for _, some in chosen for change in some)
        way = "Force it, if the work is the agent's." if is_doubt else "Name an earlier turn."
        raise nothing(
            "nothing_to_undo", f"Nothing was undone: {history.shown(path, scope)} {why}. {way}"
        )
    if any(change.node.kind == "ref" for change in changes):
        known = {change.path for change in changes}
        changes += (
            each for each in _lost_objects(objects, chosen[-1][0]) if each.path not in known
        )
    steps = steps_for(objects, "undo", changes, scope, order.force)
    turns = sorted({done.span.turn for done, _ in chosen})[-history.FILES_LISTED_MAX :]
    result = outcome(steps, scope, left) | {"turns": turns, "position": chosen[-1][0].span.position}
    note = _note("undid changes that you had made to files", result)
    return Plan(scope, steps, objects.put_json(taken), result, note)


def _part(done: Done, order: Undo) -> list[Change]:
    return history.under(done.changes, order.paths, done.scope)


def redo(objects: Objects, undone: Restore) -> Plan:
    scope = Scope(*undone.scope)
    changes = [step for step in trees.get_changes(objects, undone.steps) if not step.is_data]
    steps = steps_for(objects, "redo", changes, scope)
    result = outcome(steps, scope) | {"turns": undone.outcome["turns"]}
    return Plan(scope, steps, undone.id, result, _note("reversed their last undo", result))
