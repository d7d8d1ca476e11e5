"""A view of the file system, built up rule by rule, and bubblewrap's options for it."""

import errno
import os
from enum import Enum
from pathlib import Path

LINKS_MAX = 40  # As in Linux.


class Access(Enum):
    READ = "--ro-bind"
    WRITE = "--bind"
    SCRATCH = "scratch"  # An empty folder of the sandbox's own.
    HIDDEN = "hidden"  # The same, but read-only.
    BLOCKED = "blocked"  # A file that cannot be opened.
    DEVICES = "--dev"
    PROCESSES = "--proc"


SHARED = (Access.READ, Access.WRITE)
EMPTIED = (Access.SCRATCH, Access.HIDDEN)


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def links_to(path: Path) -> list[Path]:
    """The symlinks that are crossed on the way to `path`, each under its folder's real name."""
    links: list[Path] = []
    here, ahead = Path("/"), list(path.parts)
    while ahead:
        step = Path(os.path.normpath(here / ahead.pop(0)))
        if not os.path.islink(step):
            here = step
        elif len(links) < LINKS_MAX:
            links.append(step)
            ahead[:0] = step.readlink().parts
        else:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
    return links


class Mounts:
    """Each rule is for a real path, and holds below it as far as the next rule."""

    def __init__(self) -> None:
        self.rules = {Path("/"): Access.READ}
        self._links: set[Path] = set()

    def ruler(self, path: Path) -> Path:
        return next(each for each in (path, *path.parents) if each in self.rules)

    def access(self, path: Path) -> Access:
        return self.rules[self.ruler(path)]

    def keep_links_to(self, path: Path) -> None:
        """Let this name go on working, even if it leads through an emptied folder."""
        self._links.update(links_to(path))

    def reveal(self, path: Path) -> None:
        """Make it readable, if it lies inside an emptied folder."""
        self.keep_links_to(path)
        if self.access(target := real(path)) in EMPTIED and os.path.exists(target):
            self.rules.setdefault(target, Access.READ)

    def restrict(self, path: Path, access: Access) -> None:
        """Only a mount point cannot be renamed, so each writable folder above becomes one."""
        for folder in path.parents:
            if self.access(folder) is Access.WRITE:
                self.rules[folder] = Access.WRITE
        self.rules[path] = access

    def protect(self, path: Path) -> None:
        if self.access(path) is Access.WRITE and os.path.exists(path):
            self.restrict(path, Access.READ)

    def hide_folder(self, folder: Path) -> None:
        self.rules = {path: how for path, how in self.rules.items() if folder not in path.parents}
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
                self._links.add(entry)
            elif entry.is_file() or entry.is_dir():
                self.rules.setdefault(entry, access)

    def options(self) -> list[str]:
        options: list[str] = []
        last: list[str] = []
        for path, access in sorted(self.rules.items()):  # Which puts a folder before its contents.
            if access in SHARED:
                options += [access.value, str(path), str(path)]
            elif access is Access.BLOCKED:
                options += ["--ro-bind", os.devnull, str(path)]
            else:
                options += ["--tmpfs" if access in EMPTIED else access.value, str(path)]
            if access is Access.HIDDEN:
                last += ["--remount-ro", str(path)]
        for link in sorted(self._links):
            if self.access(link) in EMPTIED:
                options += ["--symlink", str(link.readlink()), str(link)]
        return options + last
