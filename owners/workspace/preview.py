"""A folder in brief: its first two levels, and its languages by file name. All of this blocks."""

import heapq
import os
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path

import trio
from attrs import frozen

from owners.common import shapes
from owners.workspace import folders, threads
from owners.workspace.folders import alphabetical, is_nameable

TOPS_MAX = 12
CHILDREN_MAX = 4
SCANNED_ENTRIES_MAX = 20_000
LOCATION_JSON_BYTES_MAX = 8192  # so that a full tree leaves its reply room for a page
SAMPLED_ENTRIES_MAX = 20_000
BYTES_MAX = 2**53 - 1  # the most that JSON carries exactly; sparse files can claim more

_NOT_SOURCE = {"__pycache__", "build", "dist", "node_modules", "target", "vendor", "venv"}
# Each with its colour and its extensions.
_LANGUAGES = {
    "C": ("#707880", "c h"),
    "C#": ("#388e3c", "cs"),
    "C++": ("#e0507a", "cc cpp cxx hh hpp"),
    "CSS": ("#7048a8", "css scss"),
    "Dart": ("#20b0a8", "dart"),
    "Elixir": ("#785088", "ex exs"),
    "Erlang": ("#b04090", "erl hrl"),
    "Gleam": ("#f8a8e8", "gleam"),
    "Go": ("#28a8d0", "go"),
    "HTML": ("#e05830", "htm html"),
    "Haskell": ("#605890", "hs"),
    "Java": ("#b07828", "java"),
    "JavaScript": ("#e8d850", "cjs js jsx mjs"),
    "Kotlin": ("#a078f0", "kt kts"),
    "Lua": ("#303898", "lua"),
    "Markdown": ("#4868a0", "md"),
    "Nix": ("#8088e8", "nix"),
    "OCaml": ("#e88020", "ml mli"),
    "PHP": ("#6870a8", "php"),
    "Python": ("#3878b0", "py pyi"),
    "R": ("#2888d8", "r"),
    "Ruby": ("#a82828", "rb"),
    "Rust": ("#d8a078", "rs"),
    "SQL": ("#d89020", "sql"),
    "Scala": ("#c83848", "scala"),
    "Shell": ("#88d058", "bash sh zsh"),
    "Svelte": ("#f04818", "svelte"),
    "Swift": ("#e86040", "swift"),
    "TypeScript": ("#3070c8", "cts mts ts tsx"),
    "Vue": ("#48b080", "vue"),
    "Zig": ("#e89858", "zig"),
}
_BY_EXTENSION = {f".{end}": name for name, (_, ends) in _LANGUAGES.items() for end in ends.split()}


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


@frozen
class Share:
    name: str
    color: str
    bytes: int
    share: float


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
    changes, mounted = count_changes(changed), threads.mounts()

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
    return is_nameable(entry.path) and shapes.size(entry.path) <= LOCATION_JSON_BYTES_MAX


def _prominence(entry: folders.Entry) -> tuple[bool, bool, tuple[str, str]]:
    return entry.name.startswith("."), entry.kind != "directory", alphabetical(entry.name)


def _node(entry: folders.Entry, changed: int) -> Node:
    language = _language(entry.name) if entry.kind == "file" else None
    return Node(entry.name, entry.kind, entry.path, language, changed)


def _language(path: str) -> str | None:
    return _BY_EXTENSION.get(os.path.splitext(path)[1].lower())


def measure(folder: Path, files: Sequence[str] | None) -> list[Share]:
    """Largest first. `files` are relative to the folder; without them, it is walked."""
    paths: Iterable[str]
    if files is None:
        mounted = threads.mounts()
        entries = folders.walk(folder, lambda entry: _is_not_source(entry) or entry.path in mounted)
        paths = (entry.path for entry in entries)
    else:
        # An index can be written by hand, to name any path.
        paths = (f"{folder}/{file}" for file in files if ".." not in file.split("/"))
    sizes = Counter[str]()
    sources = filter(_language, islice(paths, SAMPLED_ENTRIES_MAX))
    for parent, siblings in groupby(sources, os.path.dirname):
        with suppress(OSError), folders.opened(parent) as fd:
            for name in map(os.path.basename, siblings):
                trio.from_thread.check_cancelled()
                with suppress(OSError):
                    status = os.lstat(name, dir_fd=fd)
                    if (language := _language(name)) and stat.S_ISREG(status.st_mode):
                        sizes[language] += status.st_size
    shares = [
        Share(name, _LANGUAGES[name][0], min(size, BYTES_MAX), size / sizes.total())
        for name, size in sizes.items()
        if size
    ]
    return sorted(shares, key=lambda share: (-share.bytes, share.name))


def _is_not_source(entry: folders.Entry) -> bool:
    return entry.name.startswith(".") or entry.name in _NOT_SOURCE
