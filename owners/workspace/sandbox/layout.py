"""What a confined kernel sees of the file system, built up rule by rule. Everything here blocks."""

import errno
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path

from attrs import frozen

from owners.settings.groups import CREDENTIALS, SETTINGS
from owners.workspace import creche_kernel, folders

GIT_FILE_BYTES_MAX = 64 * 1024

RESOLVER = Path("/etc/resolv.conf")  # Often a link into /run.
SOCKET_TABLE = Path("/proc/net/unix")
PACKAGES = ("daemon", "openapi", "owners", "store")
# What a user may have moved out of the home, leaving a link.
PRIVATE_NAMES = (SETTINGS, CREDENTIALS, "creche.db", "output", "pastes", "spool")


class Unconfinable(OSError):
    """No sandbox can be made for this workspace. The message says what to do."""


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
        elif len(links) < folders.LINKS_MAX:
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

    def nearest_rule(self, path: Path) -> Path:
        return next(each for each in (path, *path.parents) if each in self.rules)

    def access(self, path: Path) -> Access:
        return self.rules[self.nearest_rule(path)]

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


def bare() -> Mounts:
    mounts = Mounts()
    mounts.rules |= {
        Path("/dev"): Access.DEVICES,
        Path("/proc"): Access.PROCESSES,
        Path("/proc/sys"): Access.READ,  # Root needs no capability to write these two.
        Path("/sys"): Access.READ,
    }
    emptied = {"/tmp": Access.SCRATCH, "/var/tmp": Access.SCRATCH}
    emptied |= {"/run": Access.HIDDEN, "/var/run": Access.HIDDEN}
    mounts.rules |= {real(path): how for path, how in emptied.items() if os.path.isdir(path)}
    return mounts


def lay_out(
    home: Path,
    session_id: str,
    workspace: Path,
    writable: Iterable[Path],
    environment: Mapping[str, str],
) -> Mounts:
    """First what is given, and then what is taken away, so that the second wins."""
    if not workspace.is_dir() or real(workspace) != workspace:
        # Another session may have put the link there, to have its target made writable.
        raise Unconfinable(
            f"The workspace {workspace} is missing, or has become a link. "
            "Ask the user to restore it, or to move the session."
        )
    mounts, environments = bare(), (os.environ, environment)
    for folder in _named(environments, "XDG_RUNTIME_DIR"):
        if os.path.isdir(folder) and not real(Path.home()).is_relative_to(real(folder)):
            mounts.rules[real(folder)] = Access.SCRATCH
    mounts.rules[workspace] = Access.WRITE
    _allow(mounts, writable)
    _allow_commits(mounts, workspace)
    programs = [*_named(environments, "HOME"), *_named([environment], "PATH")]
    for path in (RESOLVER, *programs, *installation()):
        with suppress(OSError):
            mounts.reveal(path)

    for path in map(real, installation()):
        if path != workspace:
            mounts.protect(path)
    _block_sockets(mounts, _named(environments, "SSH_AUTH_SOCK"))
    _hide_home(mounts, home)
    if mounts.access(workspace) is not Access.WRITE:
        raise Unconfinable(
            f"The workspace {workspace} is inside creche's home folder, or directly holds a link "
            "to it or one of its files, so the sandbox cannot keep the two apart. Ask the user "
            "to move one of them, or to set CRECHE_HOME to a path with no link in it."
        )

    for name, access in (("output", Access.WRITE), ("pastes", Access.READ)):
        for folder in (home / name, home / name / session_id):
            folder.mkdir(mode=0o700, exist_ok=True)
        mounts.rules[real(folder)] = access
        mounts.keep_links_to(folder)
    return mounts


def _named(environments: Iterable[Mapping[str, str]], variable: str) -> list[Path]:
    entries = (entry for each in environments for entry in each.get(variable, "").split(":"))
    return [Path(entry) for entry in entries if os.path.isabs(entry)]


def installation() -> list[Path]:
    """The code that the daemon, and each kernel, will run."""
    source = Path(creche_kernel.FOLDER).parents[2]
    python = [sys.prefix, sys.base_prefix, sys.executable, *filter(os.path.isabs, sys.path)]
    return [*map(Path, python), *(source / name for name in PACKAGES)]


def _allow(mounts: Mounts, folders: Iterable[Path]) -> None:
    trails = {}
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
        if os.path.exists(folder):
            trails[folder] = links_to(folder)
    places = [*map(real, trails), *(p for p, how in mounts.rules.items() if how is Access.WRITE)]
    for folder, links in trails.items():
        # A link in a writable place leads wherever an agent likes.
        if not any(link.is_relative_to(place) for link in links for place in places):
            mounts.rules[real(folder)] = Access.WRITE
            mounts.keep_links_to(folder)


def _allow_commits(mounts: Mounts, workspace: Path) -> None:
    repository = _find_repository(workspace, lambda path: mounts.access(path) is Access.WRITE)
    if repository is None:
        return
    mounts.reveal(repository.top)
    mounts.rules[repository.store] = Access.WRITE
    with suppress(OSError):
        (repository.store / "hooks").mkdir()  # Or the agent could.
    for path in repository.controls:
        if not path.is_symlink():
            mounts.protect(path)


def _block_sockets(mounts: Mounts, named: list[Path]) -> None:
    """A read-only mount does not stop a connection. A project's own sockets are left alone."""
    rows = (line.split(maxsplit=7) for line in SOCKET_TABLE.read_bytes().splitlines())
    bound = {os.fsdecode(row[7]) for row in rows if row[7:] and row[7].startswith(b"/")}
    not_projects = {real("/tmp"), real(Path.home()), *real(Path.home()).parents}
    always = set(map(real, named))
    for path in always | set(map(real, bound)):
        access = mounts.access(path)
        is_projects = access is Access.WRITE and mounts.nearest_rule(path) not in not_projects
        if access in SHARED and (path in always or not is_projects):
            with suppress(OSError):
                if path.is_socket():
                    mounts.rules[path] = Access.BLOCKED


def _hide_home(mounts: Mounts, home: Path) -> None:
    paths = [home, *(home / name for name in PRIVATE_NAMES if (home / name).is_symlink())]
    for path in paths:
        for link in links_to(path):
            mounts.protect(link.parent)  # A link cannot be a mount point.
    for target in map(real, paths):
        while not target.parent.exists():
            target = target.parent
        if target.is_dir():
            mounts.hide_folder(target)
        else:
            mounts.hide_file(target)


@frozen
class _Repository:
    top: Path
    store: Path  # `.git`, or the folder that stands for it.
    controls: list[Path]  # What tells git which programs to run.


def _find_repository(workspace: Path, is_writable: Callable[[Path], bool]) -> _Repository | None:
    """What `git commit` writes, found without trusting what an agent may have written."""
    # A repository of dotfiles at `~` is no part of every project below it.
    beyond = {home := real(Path.home()), *home.parents}
    for top in (workspace, *(folder for folder in workspace.parents if folder not in beyond)):
        try:
            status = (top / ".git").lstat()
        except OSError:
            continue
        if status.st_uid != os.geteuid():
            return None
        if stat.S_ISREG(status.st_mode):
            return _follow(top, is_writable)
        if stat.S_ISDIR(status.st_mode) and _is_store(top / ".git"):
            return _Repository(top, top / ".git", _controls(top / ".git"))
    return None


def _follow(top: Path, is_writable: Callable[[Path], bool]) -> _Repository | None:
    """A `.git` file can name any folder. It counts only if that folder names it in return."""
    pointer = top / ".git"
    own = real(top / _read(pointer).removeprefix("gitdir: "))
    if own.parent.name == "worktrees" and real(own / _read(own / "gitdir")) == pointer:
        store = own.parent.parent
        if _is_store(store) and (is_writable(store) or not is_writable(own)):
            links = [own / name for name in ("gitdir", "commondir", "config.worktree")]
            return _Repository(top, store, [pointer, *links, *_controls(store)])
    submodule = re.search(r"^\s*worktree = (.+)$", _read(own / "config"), re.MULTILINE)
    if submodule and real(own / submodule[1]) == top and _is_store(own):
        return _Repository(top, own, [pointer, *_controls(own)])
    return None


def _is_store(folder: Path) -> bool:
    return all(os.path.exists(folder / name) for name in ("HEAD", "objects", "refs"))


def _controls(store: Path) -> list[Path]:
    return [store / name for name in ("hooks", "config", "config.worktree")]


def _read(path: Path) -> str:
    try:
        # Its last name is not followed, since merely to open a device can set it going.
        place = real(path.parent) / path.name
        with folders.opened(place) as fd, open(fd, "rb", closefd=False) as file:
            return os.fsdecode(file.read(GIT_FILE_BYTES_MAX) or b"").partition("\0")[0].strip()
    except OSError:
        return ""
