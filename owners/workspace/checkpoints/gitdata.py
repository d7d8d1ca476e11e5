"""A repository as checkpoints see it. They read its files, and never run git.

That is because a repository can name programs for git to run, and may be in ruins.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from owners.workspace import folders
from owners.workspace.creche_kernel import digests
from owners.workspace.sandbox.git import find_repository

METADATA_BYTES_MAX = 128 * 2**20

PACKED = "packed-refs"
PASSING = re.compile(r"\.lock$|^tmp_(obj|pack|idx)|^gc\.pid$")
# Git makes these again, and an old one would be in its way.
DERIVED = re.compile(r"/objects/(info/|pack/multi-pack-index)(?!alternates)")

_OF_A_CHECKOUT = re.compile(
    r"HEAD|index|(MERGE|CHERRY_PICK|REVERT)_(HEAD|MSG|MODE)|(rebase-\w+|sequencer|reftable)(/.*)?"
)
_OF_ALL_CHECKOUTS = re.compile(
    r"refs/(heads|tags|notes)/.+|(logs/)?refs/stash|config|hooks/.+"
    # A submodule's refs are taken as the files that they are.
    r"|modules/((?!/logs/|/refs/).)+"
    r"/(HEAD|index|packed-refs|refs/(heads|tags)/.+|(logs/)?refs/stash)"
)


class Scope(NamedTuple):
    """What one workspace's checkpoints are of."""

    workspace: str
    top: str
    """Of its repository. Paths are shown as from here."""
    store: str = ""
    own: str = ""
    """Where its `HEAD` and index are: the store, or a linked worktree's folder in that."""

    def store_of(self, path: str) -> str:
        """The repository's folder that this lies in, even a nested one. Empty for other files."""
        if self.store and folders.is_within(path, self.store):
            return self.store
        found = re.match(r"(?is).*?/\.git(?=/|$)", path[len(self.top) :])
        return self.top + found[0] if found else ""

    def is_own(self, path: str) -> bool:
        """Of a path in a repository: whether it is this checkout's alone."""
        own = self.own if (store := self.store_of(path)) == self.store else store
        return bool(_OF_A_CHECKOUT.fullmatch(path.removeprefix(f"{own}/")))

    def is_state(self, path: str) -> bool:
        """Of such a path: whether undo moves it back. The rest is data."""
        name = path.removeprefix(f"{self.store_of(path)}/")
        return self.is_own(path) or bool(_OF_ALL_CHECKOUTS.fullmatch(name))


def scope_of(workspace: str, user_home: str) -> Scope:
    """This blocks."""
    found = find_repository(
        Path(workspace), Path(user_home), lambda path: folders.is_within(path, workspace)
    )
    own = found and (found.pointers[1].parent if len(found.pointers) > 1 else found.store)
    if found is None or not folders.is_nameable(str(own)):
        return Scope(workspace, workspace)
    return Scope(workspace, str(found.top), str(found.store), str(own))


def read(path: str) -> bytes:
    """Nothing, if it is no plain file or lies beyond a link. This blocks."""
    with suppress(OSError), folders.opened_file(path) as file:
        return file.read(METADATA_BYTES_MAX)
    return b""


def packed_refs(content: bytes) -> dict[str, str]:
    found = re.findall(r"(?m)^([0-9a-f]+) (refs/\S+)$", os.fsdecode(content))
    return {name: value for value, name in found if "/." not in name and "//" not in name}


def without_refs(packed: bytes, names: Collection[str]) -> bytes:
    one = re.compile(rb"(?m)^[0-9a-f]+ (\S+)\n(\^.*\n)?")
    return one.sub(lambda found: b"" if os.fsdecode(found[1]) in names else found[0], packed)


def checked_out(scope: Scope) -> tuple[str, set[str]]:
    """The branch of this checkout, and those of the repository's others. This blocks."""
    linked = Path(scope.store, "worktrees").glob("*/") if scope.store else ()
    heads = {
        place: os.fsdecode(read(f"{place}/HEAD")).removeprefix("ref: ").strip()
        for place in filter(None, (scope.store, *map(str, linked)))
    }
    return heads.pop(scope.own, ""), set(heads.values())


def _entries(index: bytes, hash_bytes: int) -> Iterator[tuple[bytes, bytes]]:
    """Each one's name, and its mode, object and flags. See gitformat-index(5)."""
    at, name, is_compressed = 12, b"", index[7] == 4
    for _ in range(int.from_bytes(index[8:12])):
        flags_at = at + 40 + hash_bytes
        flags = int.from_bytes(index[flags_at : flags_at + 2])
        start, shared = flags_at + (4 if flags & 0x4000 else 2), b""
        if is_compressed:
            dropped, start = index[start] & 127, start + 1
            while index[start - 1] & 128 and dropped < len(name):
                dropped, start = (dropped + 1) << 7 | index[start] & 127, start + 1
            shared = name[: len(name) - dropped]
        name = shared + index[start : (end := index.index(0, start))]
        if min(len(name), 0xFFF) != flags & 0xFFF or len(name) > folders.PATH_CHARS_MAX:
            raise ValueError("its hashes are of another length")
        yield name, index[at + 24 : at + 28] + index[at + 40 : flags_at + 2]
        at = end + 1 if is_compressed else at + (end - at + 8) // 8 * 8


class Index(NamedTuple):
    staged: str
    """A digest of what it says, less the times that git keeps there."""
    names: bytes = b""
    """Each between two NULs."""

    def tracks(self, name: str, *, is_folder: bool) -> bool:
        return os.fsencode(f"\0{name}{'/' if is_folder else chr(0)}") in self.names


def parse_index(index: bytes) -> Index:
    for hash_bytes in (20, 32):
        with suppress(ValueError, IndexError):
            names, facts = zip(*_entries(index, hash_bytes), strict=True)
            joined = b"\0".join([b"", *names, b""])
            return Index(digests.of_chunk(joined + b"".join(facts)), joined)
    return Index(digests.of_chunk(index))
