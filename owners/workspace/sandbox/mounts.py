"""A sandbox's view of the file system, as rules that bubblewrap or Landlock can enforce."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from pathlib import Path

from owners.workspace import folders

ROOT = Path("/")
# Not /dev/pts, where the user's own terminals are.
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "shm")


class Access(Enum):
    READ = "--ro-bind"
    WRITE = "--bind"
    OWN = "own"  # A lasting folder of the sandbox's own stands in its place.
    SCRATCH = "scratch"  # An empty one.
    HIDDEN = "hidden"  # The same, but read-only.
    BLOCKED = "blocked"  # A file that cannot be opened.
    DEVICES = "--dev"
    PROCESSES = "--proc"


SHARED = (Access.READ, Access.WRITE)
EMPTIED = (Access.OWN, Access.SCRATCH, Access.HIDDEN)


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def follow(path: Path) -> tuple[list[Path], Path]:
    """The symlinks that are crossed on the way, each under its folder's real name, and the end."""
    links: list[Path] = []
    here, ahead = "", str(path).split("/")
    while ahead:
        if (name := ahead.pop(0)) in ("", ".", ".."):
            here = here.rpartition("/")[0] if name == ".." else here
            continue
        try:
            target = os.readlink(step := f"{here}/{name}")
        except OSError:  # It is no link, or is not there.
            here = step
            continue
        if len(links) == folders.LINKS_MAX:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
        links.append(Path(step))
        here, ahead = "" if target[0] == "/" else here, target.split("/") + ahead
    return links, Path(here or "/") if links or ".." in path.parts else path


def links_to(path: Path) -> list[Path]:
    return follow(path)[0]


class Mounts:
    """Each rule is for a real path, and holds below it as far as the next rule. This blocks."""

    def __init__(self) -> None:
        self.rules = {ROOT: Access.HIDDEN}
        self.sources: dict[Path, Path] = {}
        """What stands in a place, where that is not the place itself."""
        self.links: dict[Path, Path] = {}

    def nearest_rule(self, path: Path) -> Path:
        while path not in self.rules:
            path = path.parent
        return path

    def access(self, path: Path) -> Access:
        return self.rules[self.nearest_rule(path)]

    def shows(self, folder: Path) -> bool:
        """Whether it is there at all, if only as the way to something else."""
        return any(folders.is_within(path, folder) for path in self.rules)

    def keep_links_to(self, path: Path) -> None:
        """Let this name go on working, even if it leads through an emptied folder."""
        self.links |= {link: link.readlink() for link in links_to(path)}

    def reveal(self, path: Path) -> bool:
        """Make it readable, if it lies inside an emptied folder. Says whether it did."""
        if not os.path.exists(path):
            return False
        links, target = follow(path)
        self.links |= {link: link.readlink() for link in links}
        if is_new := self.access(target) in EMPTIED and target not in self.rules:
            self.rules[target] = Access.READ
        return is_new

    def substitute(self, place: Path, source: Path, access: Access = Access.READ) -> None:
        self.rules[place], self.sources[place] = access, source

    def restrict(self, path: Path, access: Access) -> None:
        """Only a mount point cannot be renamed, so each writable folder above becomes one."""
        for folder in path.parents:
            if self.access(folder) is Access.WRITE:
                self.rules[folder] = Access.WRITE
        self.rules[path] = access

    def protect(self, path: Path) -> None:
        if self.access(path) is Access.WRITE and os.path.exists(path):
            self.restrict(path, Access.READ)

    def mask(self, path: Path) -> None:
        self.restrict(path, Access.HIDDEN if path.is_dir() else Access.BLOCKED)

    def hide_folder(self, folder: Path) -> None:
        self.rules = {p: how for p, how in self.rules.items() if not folders.is_within(p, folder)}
        self.restrict(folder, Access.HIDDEN)

    def hide_file(self, file: Path) -> None:
        """Rebuild its folder without it, or its backups and temporary copies.

        A mount on the file itself would fall off when the file is next replaced.
        """
        if (access := self.access(file.parent)) not in SHARED:
            self.rules.pop(file, None)
            return
        self.restrict(file.parent, Access.HIDDEN)
        for entry in file.parent.iterdir():
            if file.name in entry.name:
                self.rules.pop(entry, None)
            elif entry.is_symlink():
                self.links[entry] = entry.readlink()
            elif entry.is_file() or entry.is_dir():
                self.rules.setdefault(entry, access)

    def steady(self, own: Path) -> None:
        """Bubblewrap makes its mount points by name, so none may lie beyond an agent's link."""
        inside = (p for p in (*self.rules, *self.links) if p != own and folders.is_within(p, own))
        for name in {path.relative_to(own).parts[0] for path in inside}:
            top, stub = own / name, self.sources[own] / name
            if top not in self.links:
                self.rules.setdefault(top, Access.HIDDEN)
            if stub.is_symlink():
                stub.unlink()
            elif stub.exists() and (top in self.links or stub.is_dir() != top.is_dir()):
                stub.rename(f"{stub}.{os.urandom(3).hex()}.old")

    def for_bubblewrap(self) -> list[str]:
        options: list[str] = []
        last: list[str] = []
        for path, access in sorted(self.rules.items()):  # Which puts a folder before its contents.
            if access in SHARED or access is Access.OWN:
                how = Access.READ if access is Access.READ else Access.WRITE
                options += [how.value, str(self.sources.get(path, path)), str(path)]
            elif access is Access.BLOCKED:
                options += ["--ro-bind", os.devnull, str(path)]
            elif access is not Access.HIDDEN:
                options += ["--tmpfs" if access is Access.SCRATCH else access.value, str(path)]
            elif path != ROOT and self.access(path.parent) is Access.HIDDEN:
                options += ["--dir", str(path)]
            else:
                options += [] if path == ROOT else ["--tmpfs", str(path)]
                last += ["--remount-ro", str(path)]
        for link, target in sorted(self.links.items()):
            if self.access(link) in EMPTIED:
                options += ["--symlink", str(target), str(link)]
        return options + last

    def for_landlock(self) -> dict[str, str]:
        """Its rights only add up. So what is read-only inside a writable place is writable too."""
        closed = [path for path, how in self.rules.items() if how not in SHARED]
        above = {folder for path in closed for folder in path.parents}

        def around(path: Path, how: str) -> Iterator[tuple[str, str]]:
            if path not in above:
                yield str(path), how
                return
            yield str(path), "list"
            with suppress(OSError):
                for entry in path.iterdir():
                    if entry not in self.rules:
                        yield from around(entry, how)

        allowed = {"/proc": "read"} | {str(real(f"/dev/{name}")): "write" for name in _DEVICES}
        for path, access in self.rules.items():
            if access in SHARED:
                allowed.update(around(path, access.name.lower()))
        return allowed
