"""What git knows about a folder."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import trio
from attrs import frozen

from owners.common.text import mend
from owners.workspace import folders
from owners.workspace.git import Failed, Git
from store.rows import Reason

BRANCH_CHARS_MAX = 4096

Change = Literal["added", "modified", "removed"]

_STATUS = (
    "status",
    "--porcelain=v2",
    "-z",
    "--branch",
    "--no-ahead-behind",
    "--no-renames",
    "--untracked-files=all",
    "--ignore-submodules=dirty",  # to learn more, git would run inside each, with its filters
)
_FILES = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate")


@frozen
class GitFacts:
    root: str
    branch: str | None = None
    revision: str | None = None
    dirty: bool | None = None
    added: int | None = None
    modified: int | None = None
    removed: int | None = None
    changed: int | None = None
    touched_at: int | None = None


@frozen
class JJFacts:
    root: str


@frozen
class Repository:
    facts: GitFacts | JJFacts | None = None
    diagnostic: Reason | None = None
    """Why a fact is missing."""
    changed: Sequence[str] = ()
    """Under the folder that was asked about, and relative to it."""
    files: Sequence[str] | None = None
    """Likewise, all that git does not ignore."""


@frozen
class Status:
    branch: str | None
    revision: str | None
    changes: dict[str, Change]


def parse_status(output: bytes) -> Status:
    headers: dict[str, str] = {}
    changes: dict[str, Change] = {}
    for record in _records(output):
        kind, _, rest = record.partition(" ")
        if kind == "#":
            name, _, value = rest.partition(" ")
            headers[name] = value
        elif kind == "?":  # a path that is also listed as removed has only left the index
            changes.setdefault(rest, "added")
        elif kind == "u":
            changes[rest.split(" ", 9)[-1]] = "modified"
        elif kind == "1":
            states, *_, path = rest.split(" ", 7)
            changes[path] = "removed" if "D" in states else "added" if "A" in states else "modified"
    branch, revision = headers.get("branch.head"), headers.get("branch.oid")
    return Status(
        None if branch in (None, "(detached)", "(unknown)") else branch,
        None if revision == "(initial)" else revision,
        changes,
    )


def parse_date(output: bytes) -> int | None:
    seconds = output.partition(b" ")[0]
    return folders.date_ms(int(seconds)) if seconds.isdigit() else None


def summarise(root: Path, status: Status, touched_at: int | None) -> GitFacts:
    counts = Counter(status.changes.values())
    return GitFacts(
        root=str(root),
        branch=status.branch and mend(status.branch)[:BRANCH_CHARS_MAX],
        revision=status.revision,
        dirty=bool(status.changes),
        added=counts["added"],
        modified=counts["modified"],
        removed=counts["removed"],
        changed=len(status.changes),
        touched_at=touched_at,
    )


def diagnose(facts: GitFacts) -> Reason | None:
    if facts.revision is None:
        return Reason("git_no_commits", "This branch has no commit yet.")
    if facts.branch is None:
        return Reason("git_detached_head", "HEAD is on no branch.")
    if facts.touched_at is None:
        return Reason("git_bad_date", "HEAD has no date that makes sense.")
    return None


async def read(git: Git, root: Path, folder: Path) -> Repository:
    """Raises `Failed`. The facts cover the whole work tree at `root`, which holds `folder`."""
    status = await trio.to_thread.run_sync(parse_status, await git.run(*_STATUS))
    touched_at = None
    if status.revision:
        stamped = await git.run("rev-list", "--max-count=1", "--timestamp", status.revision, "--")
        touched_at = parse_date(stamped)
    prefix = "".join(f"{part}/" for part in folder.relative_to(root).parts)
    listed = None
    with suppress(Failed):  # the facts stand without it
        listed = await git.run("--literal-pathspecs", *_FILES, "--", prefix or ".")

    def within(paths: Sequence[str]) -> list[str]:
        return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]

    def assemble() -> Repository:
        facts = summarise(root, status, touched_at)
        files = within(_records(listed)) if listed else None
        return Repository(facts, diagnose(facts), within(list(status.changes)), files)

    return await trio.to_thread.run_sync(assemble)


def _records(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
