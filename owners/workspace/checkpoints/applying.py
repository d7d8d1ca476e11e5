"""What a worktree holds that its origin lacks. It all blocks."""

import re
import shlex
from collections.abc import Iterator, Sequence

from attrs import frozen

from owners.workspace.checkpoints import coverage, history, text, trees
from owners.workspace.checkpoints.gitdata import Scope
from owners.workspace.checkpoints.objects import Objects
from owners.workspace.checkpoints.scanning import capture
from owners.workspace.checkpoints.trees import Change, Node, is_a
from store.tables.worktrees import Worktree

CONFLICTS_ASKED_MAX = 200

A_REPOSITORY = "is a repository of its own, whose history is not applied"
IGNORED_CONFLICT = "is ignored by git, and differs from yours"


@frozen
class Unapplied:
    changes: Sequence[Change]
    """At their places in the origin, and turned round, so that to take them back applies them."""
    left: dict[str, str]
    """What cannot be applied, and why."""


def moved(change: Change, source: str, target: str) -> Change:
    return change._replace(path=target + change.path.removeprefix(source))


def _with_modes_of(now: Node | None, change: Change) -> Change:
    """Two checkouts may differ in all but the bit that git keeps."""
    if not (now and change.before and now.kind == change.before.kind == "file"):
        return change
    delta = (now.mode ^ change.before.mode) & ~0o100
    old, new = (
        n._replace(mode=n.mode ^ delta) if n and n.kind == "file" else n for n in change[1:3]
    )
    return change._replace(before=old, after=new)


def unapplied(objects: Objects, made: Worktree, now: Node, target: str) -> Unapplied:
    def since(tree: str) -> Iterator[Change]:
        old, new = (trees.find(objects, each, made.top) for each in (trees.root(tree), now))
        for change in trees.compare(objects, old, new, made.top) if new else ():
            yield moved(change, made.top, target)

    scope, left, changes = Scope(target, target), dict[str, str](), []
    ever, lately = ({c.path: c for c in since(t)} for t in (made.first_tree, made.applied))
    for path, change in sorted((lately | ever).items()):
        if store := scope.store_of(path):
            left |= (
                {path: A_REPOSITORY} if path == store != f"{target}/.git" and change.after else {}
            )
        elif change.gap:
            left |= {path: history.missed(change)} if change.gap != coverage.REBUILT else {}
        else:
            there = capture(objects, path, change.like)
            # What was applied, and then undone or thrown away, is applied afresh.
            is_as_at_first = path in ever and there == _with_modes_of(there, change).before
            due = change if is_as_at_first else lately.get(path)
            if due and not due.gap and there != (due := _with_modes_of(there, due)).after:
                changes.append(due.reversed())
    return Unapplied(changes, left)


def questions(objects: Objects, conflicts: Sequence[str], target: str, head: str) -> str:
    """A script for the worktree. Of each path: has its branch merged just what the origin has?"""
    lines = [f"base=$(git merge-base HEAD {shlex.quote(head)})"]
    for number, path in enumerate(conflicts[:CONFLICTS_ASKED_MAX]):
        name, there = shlex.quote(path.removeprefix(f"{target}/")), capture(objects, path)
        lines.append(f"git check-ignore -q -- {name} && echo ignored {number}")
        if there is None or is_a("file", there):
            hashes = ("sha1", "sha256") if there else ()
            blobs = "|".join(text.blob_name(objects.get(there.digest), h) for h in hashes if there)
            found = f'"$(git rev-parse -q --verify "${{base:-none}}":{name})"'
            lines.append(f"""case {found} in {blobs or "''"}) echo merged {number};; esac""")
    return "\n".join(lines)


def with_answers(
    objects: Objects, found: Unapplied, conflicts: Sequence[str], answers: str
) -> Unapplied:
    said = {
        path: re.findall(rf"(?m)^(ignored|merged) {number}$", answers)
        for number, path in enumerate(conflicts[:CONFLICTS_ASKED_MAX])
    }
    left, changes = dict(found.left), []
    for change in found.changes:
        if "ignored" in (answer := said.get(change.path, [])):
            left[change.path] = IGNORED_CONFLICT
        else:
            changes.append(
                change._replace(after=capture(objects, change.path)) if answer else change
            )
    return Unapplied(changes, left)
