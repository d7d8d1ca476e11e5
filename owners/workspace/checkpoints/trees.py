"""A checkpoint is a tree of nodes that starts at `/`, so every path in one is absolute."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from owners.workspace.checkpoints.objects import Gone, Objects
from owners.workspace.creche_kernel import digests

NAMES_PER_CHUNK = 64  # On average. So one change to a huge folder stores little of its listing.

Kind = Literal["file", "link", "folder", "ref", "index", "skipped"]


class Node(NamedTuple):
    kind: Kind
    mode: int = 0
    digest: str = ""
    note: str = ""
    """A ref's name, the digest of what an index has staged, or why this was skipped."""


class Change(NamedTuple):
    path: str
    before: Node | None
    after: Node | None
    is_data: bool = False
    """Of a repository, which only gains such things. They are put back, but never removed."""
    doubt: str = ""
    """Why it may be somebody else's doing."""

    @property
    def node(self) -> Node:
        either = self.after or self.before
        assert either
        return either

    @property
    def like(self) -> Node:
        """For `capture`: the side that is the larger."""
        return max(filter(None, (self.before, self.after)), key=lambda node: len(node.digest))

    @property
    def gap(self) -> str:
        """Why it cannot be taken back."""
        return next((n.note for n in (self.before, self.after) if n and n.kind == "skipped"), "")

    def reversed(self) -> "Change":
        return self._replace(before=self.after, after=self.before)


def root(digest: str) -> Node:
    return Node("folder", 0o755, digest)


def is_a(kind: Kind, node: Node | None) -> bool:
    return node is not None and node.kind == kind


def same(one: Node | None, other: Node | None) -> bool:
    """`git status` rewrites an index, and that is no change."""
    if one and other and one.kind == other.kind == "index":
        return one.note == other.note
    return one == other


def alone(node: Node | None) -> Node | None:
    """A folder without what is in it."""
    return node._replace(digest="") if node and node.kind == "folder" else node


def put_folder(objects: Objects, nodes: Mapping[str, Node]) -> str:
    parts: list[dict[str, Node]] = [{}]
    for name in sorted(nodes):
        parts[-1][name] = nodes[name]
        if zlib.crc32(os.fsencode(name)) % NAMES_PER_CHUNK == 0:
            parts.append({})
    encoded = (json.dumps(part, separators=(",", ":")).encode() for part in parts if part)
    return objects.put_chunks(encoded)


def listing(objects: Objects, digest: str) -> dict[str, Node]:
    parts = map(json.loads, objects.chunks(digest))
    return {name: Node(*fields) for part in parts for name, fields in part.items()}


def _inside(objects: Objects, node: Node | None) -> dict[str, Node]:
    return listing(objects, node.digest) if node and node.kind == "folder" else {}


def find(objects: Objects, tree: Node, path: str) -> Node | None:
    """What is at that path, or else what was skipped on the way to it."""
    node: Node | None = tree
    for name in filter(None, path.split("/")):
        if not is_a("skipped", node):
            node = _inside(objects, node).get(name)
    return node


def compare(
    objects: Objects, old: Node | None, new: Node | None, path: str = ""
) -> Iterator[Change]:
    """A folder comes before what is in it. Nothing is known of what is in one that was skipped."""
    if same(old, new):
        return
    if alone(old) != alone(new):
        yield (change := Change(path, alone(old), alone(new)))
        if change.gap:
            return
    olds, news = _inside(objects, old), _inside(objects, new)
    for name in sorted(olds.keys() | news.keys()):
        yield from compare(objects, olds.get(name), news.get(name), f"{path}/{name}")


def put_changes(objects: Objects, changes: Iterable[Change]) -> str:
    return objects.put_json(list(changes))


def get_changes(objects: Objects, digest: str) -> list[Change]:
    return [
        Change(path, before and Node(*before), after and Node(*after), *rest)
        for path, before, after, *rest in objects.get_json(digest)
    ]


class Reach:
    """The names of all the objects that some trees and lists of changes need."""

    def __init__(self, objects: Objects) -> None:
        self.names: set[str] = set()
        self._objects, self._listed = objects, set[str]()

    def add(self, node: Node | None) -> None:
        if node is None or node.kind in ("ref", "skipped"):  # Their `digest` names no object.
            return
        self.names.update(parts := digests.split(node.digest))
        for part in set(parts) - self._listed if node.kind == "folder" else ():
            self._listed.add(part)
            with suppress(Gone):
                for inner in listing(self._objects, part).values():
                    self.add(inner)

    def add_changes(self, digest: str) -> None:
        self.names.update(digests.split(digest))
        with suppress(Gone):
            for change in get_changes(self._objects, digest):
                self.add(change.before)
                self.add(change.after)
