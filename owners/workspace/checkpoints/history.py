"""What a session has changed and not had undone, and how that is shown. It all blocks."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, islice

import trio
from attrs import frozen

from owners.common.identity import timestamp
from owners.common.refusal import Refusal
from owners.common.shapes import Json
from owners.common.text import mend
from owners.workspace import folders
from owners.workspace.checkpoints import restoring, text, trees
from owners.workspace.checkpoints.attribution import REPACKED
from owners.workspace.checkpoints.gitdata import Scope
from owners.workspace.checkpoints.objects import Gone, Objects
from owners.workspace.checkpoints.trees import Change, Node, is_a
from store.tables.checkpoints import Restore, Span

FILES_LISTED_MAX = 2000
OTHERS_LISTED_MAX = 100
NAME_CHARS_MAX = 300
NAMES_CHARS_MAX = 100_000  # Escaped, each can take six bytes of a reply's megabyte.
PATCH_BYTES_MAX = 128 * 2**20


@frozen
class Done:
    span: Span
    changes: Sequence[Change]
    """Those that stand."""
    was_undone: bool
    """If only in part."""

    @property
    def scope(self) -> Scope:
        return Scope(*self.span.scope)


def load(objects: Objects, spans: Sequence[Span], restores: Sequence[Restore]) -> list[Done]:
    """A span whose content is gone is as if it had been dropped."""
    undone, history = dict[str, set[str]](), []
    for restore in restores:
        with suppress(Gone):
            if (restore.kind, restore.state) == ("undo", "done"):
                for span_id, paths in objects.get_json(restore.subject).items():
                    undone.setdefault(span_id, set()).update(paths)
    for span in spans:
        with suppress(Gone):
            gone, changes = undone.get(span.id, ()), trees.get_changes(objects, span.changes)
            history.append(Done(span, [c for c in changes if c.path not in gone], bool(gone)))
    return history


def in_last_workspace(history: Sequence[Done]) -> list[Done]:
    """A session may have been moved, and one patch or one undo is for one folder."""
    standing = [done for done in history if done.changes]
    return [done for done in standing if done.span.workspace == standing[0].span.workspace]


def net(objects: Objects, newest_first: Iterable[Change]) -> list[Change]:
    """One change for each path. What someone else did to it in between is on both sides."""
    found: dict[str, Change] = {}
    for change in newest_first:
        if later := found.get(change.path):
            before = restoring.without(objects, change, later.before)
            before = change.before if before is False else before
            change = later._replace(before=before, doubt=later.doubt or change.doubt)
        found[change.path] = change
    return [each for _, each in sorted(found.items()) if not trees.same(each.before, each.after)]


def shown(path: str, scope: Scope) -> str:
    name = mend(path.removeprefix(f"{scope.top}/"))
    return name if len(name) <= NAME_CHARS_MAX else f"…{name[1 - NAME_CHARS_MAX :]}"


def work_files(changes: Iterable[Change], scope: Scope) -> Iterator[Change]:
    """With folders as git has them: not at all."""
    for change in changes:
        old, new = (
            None if is_a("folder", node) else node for node in (change.before, change.after)
        )
        if (old or new) and not (change.gap or scope.store_of(change.path)):
            yield change._replace(before=old, after=new)


def _status(change: Change) -> str:
    return "added" if change.before is None else "deleted" if change.after is None else "modified"


def missed(change: Change) -> str:
    return change.gap and f"was {_status(change)}, and {change.gap}"


def of_repository(changes: Sequence[Change], scope: Scope) -> list[Json]:
    """Its data, and all that is in a repository that came or went whole, count as one thing."""
    found, whole = {}, {c.path for c in changes if c.path == scope.store_of(c.path)}
    for change in changes:
        store, is_folder = scope.store_of(change.path), change.node.kind == "folder"
        if store and (change.path == store or not (store in whole or is_folder or change.gap)):
            name = f"{store}/objects and other data" if change.is_data else change.path
            found[shown(store if store in whole else name, scope)] = _status(change)
    return [{"path": path, "status": how} for path, how in islice(found.items(), OTHERS_LISTED_MAX)]


def reasons(why: Mapping[str, str], scope: Scope) -> list[Json]:
    some = islice(why.items(), OTHERS_LISTED_MAX)
    return [{"path": shown(path, scope), "reason": reason} for path, reason in some]


def listed(files: Sequence[Json]) -> Sequence[Json]:
    sizes = accumulate(len(file["path"]) + 20 for file in files[:FILES_LISTED_MAX])
    return files[: sum(size <= NAMES_CHARS_MAX for size in sizes)]


def entry(change: Change, scope: Scope) -> Json:
    return {"path": shown(change.path, scope), "status": _status(change)}


def _content(objects: Objects, node: Node | None) -> bytes:
    trio.from_thread.check_cancelled()
    return objects.get(node.digest) if node else b""


def _counted(objects: Objects, change: Change, scope: Scope) -> Json:
    contents = _content(objects, change.before), _content(objects, change.after)
    added, removed = (None, None) if text.is_binary(*contents) else text.count(*contents)
    return entry(change, scope) | {
        "added": added,
        "removed": removed,
        "doubt": change.doubt or None,
    }


def summary(
    objects: Objects, changes: Sequence[Change], scope: Scope, gaps: Mapping[str, str]
) -> Json:
    whole = net(objects, (change for change in changes if not change.gap))
    files = [_counted(objects, change, scope) for change in work_files(whole, scope)]
    lost = {change.path: missed(change) for change in reversed(changes) if change.gap}
    return {
        "root": scope.top,
        "file_count": len(files),
        "added": sum(file["added"] or 0 for file in files),
        "removed": sum(file["removed"] or 0 for file in files),
        "doubtful_count": sum(bool(file["doubt"]) for file in files),
        "files": listed(files),
        "repository": of_repository([c for c in whole if c.doubt != REPACKED], scope),
        "uncovered_count": len(lost),
        "uncovered": reasons(lost | {p: why for p, why in gaps.items() if p not in lost}, scope),
    }


def turns(history: Sequence[Done]) -> list[Json]:
    """The latest last."""
    by_number: dict[int, list[Done]] = {}
    for done in history:
        by_number.setdefault(done.span.turn, []).append(done)
    return [
        {
            "number": number,
            "at": timestamp(some[-1].span.at),
            "file_count": len({c.path for d in some for c in work_files(d.changes, d.scope)}),
            "undone": any(done.was_undone for done in some),
        }
        for number, some in sorted(islice(by_number.items(), FILES_LISTED_MAX // 4))
    ]


def patch(objects: Objects, changes: Iterable[Change], scope: Scope) -> bytes:
    def side(node: Node | None) -> text.Side | None:
        mode = 0o120000 if is_a("link", node) else 0o100755 if node and node.mode & 0o100 else 0
        return node and text.Side(mode or 0o100644, _content(objects, node))

    written = bytearray()
    for change in work_files(net(objects, (each for each in changes if not each.gap)), scope):
        name = os.path.relpath(change.path, scope.top)
        written += b"".join(text.patch(name, side(change.before), side(change.after)))
        if len(written) > PATCH_BYTES_MAX:
            detail = f"The patch is over {PATCH_BYTES_MAX // 2**20} MiB. Ask for a turn or a path."
            raise Refusal("conflict", "patch_too_large", detail)
    return bytes(written)


def under(changes: Iterable[Change], paths: Collection[str], scope: Scope) -> list[Change]:
    """All, if there are no paths. A folder does not stand for the repository that is in it."""

    def holds(path: str, change: Change) -> bool:
        store = scope.store or f"{scope.top}/.git"
        is_alike = folders.is_within(change.path, store) == folders.is_within(path, store)
        return is_alike and folders.is_within(change.path, path)

    return [each for each in changes if not paths or any(holds(path, each) for path in paths)]
