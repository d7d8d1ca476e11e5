"""The first two levels of a folder, in brief. Reading them blocks."""

import heapq
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import orjson
from attrs import frozen

from owners import folders
from owners.browsing import languages
from owners.browsing.listing import alphabetical, is_nameable
from owners.runtime import disks

TOPS_MAX = 12
CHILDREN_MAX = 4
SCANNED_ENTRIES_MAX = 20_000
LOCATION_JSON_BYTES_MAX = 8192  # so that a full tree leaves its reply room for a page


@frozen
class Node:
    name: str
    kind: folders.Kind
    location: str
    language: str | None
    changed: int


@frozen
class Top:
    node: Node
    children: list[Node]
    more: int


@frozen
class Tree:
    tops: list[Top]
    more: int


def count_changes(changed: Sequence[str]) -> Counter[str]:
    """How many of these relative paths lie at or under each path of the first two levels."""
    counts = Counter[str]()
    for path in changed:
        top, *rest = path.rstrip("/").split("/", 2)
        counts[top] += 1
        if rest:
            counts[f"{top}/{rest[0]}"] += 1
    return counts


def read(folder: Path, changed: Sequence[str]) -> Tree:
    changes, mounted = count_changes(changed), disks.mounts()

    def level(parent: Path, limit: int) -> tuple[list[Node], int]:
        entries = [
            entry
            for entry in islice(folders.scan(parent), SCANNED_ENTRIES_MAX)
            if entry.name not in (".git", ".jj")
        ]
        shown = heapq.nsmallest(limit, filter(_can_show, entries), key=_prominence)
        nodes = [_node(entry, changes[os.path.relpath(entry.path, folder)]) for entry in shown]
        return nodes, len(entries) - len(nodes)

    def expand(node: Node) -> Top:
        if node.kind == "directory" and node.location not in mounted:
            with suppress(OSError):
                return Top(node, *level(Path(node.location), CHILDREN_MAX))
        return Top(node, [], 0)

    nodes, more = level(folder, TOPS_MAX)
    return Tree([expand(node) for node in nodes], more)


def _can_show(entry: folders.Entry) -> bool:
    return is_nameable(entry.path) and len(orjson.dumps(entry.path)) <= LOCATION_JSON_BYTES_MAX


def _prominence(entry: folders.Entry) -> tuple[bool, bool, tuple[str, str]]:
    return entry.name.startswith("."), entry.kind != "directory", alphabetical(entry.name)


def _node(entry: folders.Entry, changed: int) -> Node:
    language = languages.of(entry.name) if entry.kind == "file" else None
    return Node(entry.name, entry.kind, entry.path, language.name if language else None, changed)
