"""Taking a checkpoint. It follows no link, and reads only what has changed. It all blocks."""

import os
import re
import shutil
import stat
import time
from array import array
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import trio
from attrs import define

from owners.workspace import folders
from owners.workspace.checkpoints import coverage, gitdata
from owners.workspace.checkpoints.coverage import Pattern
from owners.workspace.checkpoints.gitdata import Index, Scope
from owners.workspace.checkpoints.objects import Gone, Objects
from owners.workspace.checkpoints.pacing import Pace
from owners.workspace.checkpoints.trees import Node, find, listing, put_folder, root
from owners.workspace.creche_kernel import digests

SETTLED_NS = 2 * 10**9  # Sooner, a file could change again and keep its time.
GAPS_MAX = 100

_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_AN_INDEX = re.compile(r"/(worktrees/[^/]+/|modules/.+/)?index")


class _Folder(NamedTuple):
    digest: str = ""
    stamps: Sequence[int] = ()
    """Of the files that need not be read again while they look the same."""
    others: Mapping[str, Node] = {}
    """What has no stamp. To keep the rest of a listing in memory would take ten times the room."""
    is_ignored: bool = False


class Snapshot(NamedTuple):
    scope: Scope
    root: Node
    gaps: dict[str, str]
    """What a limit left out, and why."""
    # For the next scan:
    folders: dict[str, _Folder]
    parsed: dict[str, tuple[int | None, Any]]
    file_count: int
    generation: int


@define
class _Budget:
    files: int
    size: int


class _Where(NamedTuple):
    """What holds in a folder and below it."""

    budget: _Budget
    top: str
    index_path: str
    rules: Sequence[Pattern] = ()
    is_ignored: bool = False
    store: str = ""


def _stamp(name: str, status: os.stat_result) -> int:
    return hash((name, status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino))


def _skipped(why: str, status: os.stat_result | None = None) -> Node:
    """A file's size and time still show whether it has changed."""
    return Node("skipped", 0, f"{status.st_size}-{status.st_mtime_ns}" if status else "", why)


def _store_file(objects: Objects, name: str, parent: int, *, is_packed: bool = False) -> Node:
    if stat.S_ISLNK(os.lstat(name, dir_fd=parent).st_mode):
        return Node("link", 0, objects.put(os.fsencode(os.readlink(name, dir_fd=parent))))
    with open(os.open(name, _FILE, dir_fd=parent), "rb") as file:
        if not stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
            raise FileNotFoundError(name)
        size, step = status.st_size, digests.CHUNK_BYTES  # No more, even if it is still growing.
        chunks = filter(None, (file.read(min(step, size - at)) for at in range(0, size, step)))
        return Node("file", status.st_mode & 0o777, objects.put_chunks(chunks, is_packed=is_packed))


def capture(objects: Objects, path: str, like: Node | None = None) -> Node | None:
    """One path as it is now, whatever the rules say of it. `like` is what was once there."""
    if like and like.kind == "ref":
        packed = f"{path.removesuffix(like.note)}{gitdata.PACKED}"
        value = os.fsdecode(gitdata.read(path)).strip()
        value = value or gitdata.packed_refs(gitdata.read(packed)).get(like.note, "")
        return like._replace(digest=value) if value else None
    folder, _, name = path.rpartition("/")
    try:
        with folders.opened_folder(folder) as parent:
            if stat.S_ISDIR((status := os.lstat(name, dir_fd=parent)).st_mode):
                return Node("folder", stat.S_IMODE(status.st_mode))
            is_stored = like and len(digests.split(like.digest)) * digests.CHUNK_BYTES
            if status.st_size > max(coverage.FILE_BYTES_MAX, is_stored or 0):
                return _skipped(coverage.TOO_LARGE, status)
            if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                return _skipped(coverage.UNREADABLE)
            node = _store_file(objects, name, parent)
    except OSError as error:
        return None if error.errno in folders.MISSING else _skipped(coverage.UNREADABLE)
    if like and like.kind == "index":
        return node._replace(
            kind="index", note=gitdata.parse_index(objects.get(node.digest)).staged
        )
    return node


class Scan:
    def __init__(
        self,
        objects: Objects,
        scope: Scope,
        home: str,
        user_home: str,
        last: Snapshot | None,
        since: Node | None,
    ) -> None:
        """What `since` covers stays covered, whatever became of its size or the rules."""
        self._since = since
        self._objects, self._scope, self._home, self._user_home = objects, scope, home, user_home
        last = last if last and last.generation == objects.generation else None
        self._earlier, self._parsed_earlier = (last.folders, last.parsed) if last else ({}, {})
        self._folders: dict[str, _Folder] = {}
        self._parsed: dict[str, tuple[int | None, Any]] = {}
        self._gaps: dict[str, str] = {}
        self._of_files, self._of_stores = (
            _Budget(coverage.FILES_MAX, coverage.BYTES_MAX) for _ in range(2)
        )
        self._settled = time.time_ns() - SETTLED_NS
        self._pace = Pace()
        disk = shutil.disk_usage(home)
        self._room = disk.free - min(coverage.FREE_BYTES_MIN, disk.free // 2)

    def take(self) -> Snapshot:
        """Raises `Gone` if a listing of the last scan is."""
        with closing(self._pace):
            return self._take()

    def _is_late(self) -> bool:
        return self._pace.seconds_at_work() > coverage.SCAN_SECONDS_MAX

    def _take(self) -> Snapshot:
        scope, generation = self._scope, self._objects.generation
        where = _Where(self._of_files, scope.top, f"{scope.own}/index" if scope.own else "")
        rules = self._patterns(scope.top, f"{scope.store}/info/exclude") if scope.store else []
        above = scope.workspace
        while above != scope.top:
            above = os.path.dirname(above)
            rules[:0] = self._patterns(above, f"{above}/.gitignore")
        found = {scope.workspace: self._start(scope.workspace, where._replace(rules=rules))}
        if scope.store and not folders.is_within(scope.store, scope.workspace):
            found[scope.store] = self._start(scope.store, self._in_store(scope.store))
        tree = self._nest({path.lstrip("/"): node for path, node in found.items() if node})
        count = 2 * coverage.FILES_MAX - self._of_files.files - self._of_stores.files
        return Snapshot(scope, tree, self._gaps, self._folders, self._parsed, count, generation)

    def _start(self, path: str, where: _Where) -> Node | None:
        if folders.is_within(self._user_home, path):
            return self._gap(path, coverage.A_HOME)
        try:
            with folders.opened(path) as fd:
                return self._folder(fd, path, os.fstat(fd), where)
        except OSError as error:
            return None if error.errno in folders.MISSING else self._gap(path, coverage.UNREADABLE)

    def _nest(self, found: dict[str, Node]) -> Node:
        """Folders that hold these relative paths, and nothing else."""
        if "" in found:
            return found[""]
        groups: dict[str, dict[str, Node]] = {}
        for path, node in found.items():
            name, _, rest = path.partition("/")
            groups.setdefault(name, {})[rest] = node
        nodes = {name: self._nest(group) for name, group in groups.items()}
        return root(put_folder(self._objects, nodes))

    def _gap(self, path: str, why: str, status: os.stat_result | None = None) -> Node:
        if (
            why not in (coverage.REBUILT, coverage.BUILT, coverage.OURS)
            and len(self._gaps) < GAPS_MAX
        ):
            self._gaps[path] = why
        return _skipped(why, status)

    def _in_store(self, store: str) -> _Where:
        return _Where(self._of_stores, store, "", store=store)

    def _folder(self, fd: int, path: str, status: os.stat_result, where: _Where) -> Node:
        trio.from_thread.check_cancelled()
        old, budget = self._earlier.get(path, _Folder()), where.budget
        with os.scandir(fd) as scanned:
            entries = {entry.name: entry for entry in islice(scanned, max(budget.files, 0) + 1)}
        if len(entries) > budget.files:
            return self._gap(path, coverage.PAST_THE_LIMIT)
        if self._is_late():
            return self._gap(path, coverage.TOO_SLOW)
        budget.files -= len(entries)
        nodes = dict[str, Node]()
        if where.store:
            entries = {n: e for n, e in entries.items() if not gitdata.PASSING.search(n)}
            if path == where.store:
                entries.pop(gitdata.PACKED, None)
                if "refs" in entries and entries["refs"].is_dir(follow_symlinks=False):
                    del entries["refs"]
                    nodes["refs"] = self._refs(path)
        else:
            where = self._with_rules(path, where, entries)

        known, listed = set(old.stamps), cache(partial(listing, self._objects, old.digest))
        same, settled, inner = dict[str, int](), dict[str, int](), dict[str, os.stat_result]()
        for name, entry in entries.items():  # This loop is all that a warm scan does.
            try:
                found = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            if (stamp := _stamp(name, found)) in known:
                same[name] = stamp
                budget.size -= found.st_size
            elif stat.S_ISDIR(found.st_mode):
                inner[name] = found
            elif node := self._file(
                fd, f"{path}/{name}", found, where, old.others.get(name) or listed().get(name)
            ):
                nodes[name] = node
                if node.kind != "skipped" and found.st_ctime_ns < self._settled:
                    settled[name] = stamp

        names = sorted(inner)
        if path == where.top:  # So that no heap of other files uses up the budget first.
            names.sort(key=lambda name: not self._tracks(where, f"{path}/{name}", True))
        for name in names:
            found, before = inner[name], old.others.get(name)
            try:
                nodes[name] = self._descend(fd, f"{path}/{name}", found, where, before)
            except OSError as error:
                if error.errno not in folders.MISSING:
                    nodes[name] = self._gap(f"{path}/{name}", coverage.UNREADABLE)
        digest = old.digest
        if len(same) < len(known) or nodes != old.others:
            digest = put_folder(self._objects, {name: listed()[name] for name in same} | nodes)
        stamps = array("q", [*same.values(), *settled.values()])
        others = {name: node for name, node in nodes.items() if name not in settled}
        self._folders[path] = _Folder(digest, stamps, others, where.is_ignored)
        return Node("folder", stat.S_IMODE(status.st_mode), digest)

    def _descend(
        self, parent: int, path: str, status: os.stat_result, where: _Where, old: Node | None
    ) -> Node:
        name = path.rpartition("/")[2]
        if path == self._home:
            return self._gap(path, coverage.OURS)
        if path.count("/") - self._scope.top.count("/") > coverage.DEPTH_MAX:
            return self._gap(path, coverage.TOO_DEEP)
        with folders.entered(name, parent) as fd:
            if name == ".git" or path == self._scope.store:
                where = self._in_store(path)
            # The rules are slow, so a folder that they have passed is not judged again.
            elif not where.store and self._earlier.get(path, _Folder(is_ignored=True)).is_ignored:
                was_skipped = old and old.note in (
                    coverage.REBUILT,
                    coverage.BUILT,
                    coverage.IGNORED,
                )
                is_ignored = bool(was_skipped) or where.is_ignored
                is_ignored = is_ignored or coverage.is_ignored(where.rules, path, is_folder=True)
                why = self._against_folder(fd, path, where, is_ignored)
                if why and (was_skipped or not self._was_covered(path)):
                    return self._gap(path, why)
                where = where._replace(is_ignored=is_ignored)
            return self._folder(fd, path, status, where)

    def _against_folder(self, fd: int, path: str, where: _Where, is_ignored: bool) -> str | None:
        has_sign = any(os.access(name, os.F_OK, dir_fd=fd) for name in coverage.SIGNS_OF_REBUILT)
        why = coverage.against_name(
            path.rpartition("/")[2], has_sign=has_sign, is_ignored=is_ignored
        )
        if not (why or is_ignored) or self._tracks(where, path, True):
            return None
        return why or (None if _is_small(fd) else coverage.IGNORED)

    def _was_covered(self, path: str) -> bool:
        with suppress(Gone):
            found = self._since and find(self._objects, self._since, path)
            return found is not None and found.kind != "skipped"
        return False

    def _file(
        self, parent: int, path: str, status: os.stat_result, where: _Where, old: Node | None
    ) -> Node | None:
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return None
        if why := self._against_file(path, status.st_size, where):
            return self._gap(path, why, status)
        name, is_packed = path.rpartition("/")[2], path.startswith(f"{where.store}/objects/")
        try:
            node = _store_file(self._objects, name, parent, is_packed=is_packed)
        except OSError as error:
            return None if error.errno in folders.MISSING else self._gap(path, coverage.UNREADABLE)
        where.budget.size -= status.st_size
        self._room -= status.st_size * (node != old)
        if where.store and node.kind == "file" and _AN_INDEX.fullmatch(path, len(where.store)):
            node = node._replace(kind="index", note=self._index(path).staged)
            return old if old and old.note == node.note else node
        return node

    def _against_file(self, path: str, size: int, where: _Where) -> str | None:
        if size > coverage.IGNORED_FILE_BYTES_MAX and not (where.store or self._was_covered(path)):
            is_ignored = where.is_ignored or coverage.is_ignored(where.rules, path, is_folder=False)
            if is_ignored and not self._tracks(where, path, False):
                return coverage.IGNORED
            if size > coverage.FILE_BYTES_MAX:
                return coverage.TOO_LARGE
        if size > where.budget.size:
            return coverage.PAST_THE_LIMIT
        if size > self._room:
            return coverage.NO_ROOM
        return coverage.TOO_SLOW if self._is_late() else None

    def _with_rules(self, path: str, where: _Where, entries: dict[str, Any]) -> _Where:
        if ".git" in entries and path != where.top:  # A nested repository has its own.
            where = _Where(where.budget, path, f"{path}/.git/index")
        if ".gitignore" in entries:
            return where._replace(rules=[*where.rules, *self._patterns(path, f"{path}/.gitignore")])
        return where

    def _tracks(self, where: _Where, path: str, is_folder: bool) -> bool:
        name = path.removeprefix(f"{where.top}/")
        return bool(where.index_path) and self._index(where.index_path).tracks(
            name, is_folder=is_folder
        )

    def _parse(self, path: str, how: Any) -> Any:
        """Once for each scan, and not again while the file looks the same."""
        if path not in self._parsed:
            stamp = None
            with suppress(OSError):
                if (found := os.lstat(path)).st_ctime_ns < self._settled:
                    stamp = _stamp(path, found)
            known = self._parsed_earlier.get(path)
            is_known = known and stamp and known[0] == stamp
            self._parsed[path] = known if known and is_known else (stamp, how(gitdata.read(path)))
        return self._parsed[path][1]

    def _index(self, path: str) -> Index:
        index: Index = self._parse(path, gitdata.parse_index)
        return index

    def _patterns(self, folder: str, path: str) -> list[Pattern]:
        return list(self._parse(path, lambda text: coverage.patterns(folder, os.fsdecode(text))))

    def _refs(self, store: str) -> Node:
        """As if none were packed, since `git gc` changes no branch."""
        values = dict(self._parse(f"{store}/{gitdata.PACKED}", gitdata.packed_refs))
        for entry in islice(folders.walk(Path(store, "refs")), coverage.FILES_MAX):
            if entry.kind == "file" and entry.name[0] != "." and not entry.name.endswith(".lock"):
                value = os.fsdecode(gitdata.read(entry.path)).strip()[: folders.PATH_CHARS_MAX]
                values |= {entry.path.removeprefix(f"{store}/"): value} if value else {}
        if (known := self._parsed_earlier.get(store)) is None or known[1][0] != values:
            nodes = {
                name.removeprefix("refs/"): Node("ref", 0, value, name)
                for name, value in values.items()
                if name.count("/") < coverage.DEPTH_MAX
            }
            for name in ("heads", "tags"):  # Git makes these at the start, and then they stay.
                if not any(each.startswith(f"{name}/") for each in nodes):
                    nodes[name] = self._nest({})
            known = None, (values, self._nest(nodes))
        self._parsed[store] = known
        node: Node = known[1][1]
        return node


def _is_small(fd: int) -> bool:
    count, size = 0, 0
    with suppress(RecursionError):
        for _, inner, names, parent in os.fwalk(dir_fd=fd):
            if (count := count + len(inner) + len(names)) > coverage.IGNORED_FOLDER_FILES_MAX:
                return False
            with suppress(OSError):
                size += sum(os.lstat(name, dir_fd=parent).st_size for name in names)
        return size <= coverage.IGNORED_FOLDER_BYTES_MAX
    return False
