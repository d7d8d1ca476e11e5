"""What a confined kernel sees of the file system. Everything here blocks."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from owners.settings.groups import CREDENTIALS, SETTINGS
from owners.workspace import creche_kernel
from owners.workspace.sandbox.mounts import SHARED, Access, Mounts, links_to, real
from owners.workspace.sandbox.repository import find_repository

RESOLVER = Path("/etc/resolv.conf")  # Often a link into /run.
SOCKET_TABLE = Path("/proc/net/unix")
PACKAGES = ("daemon", "openapi", "owners", "store")
# What a user may have moved out of the home, leaving a link.
PRIVATE_NAMES = (SETTINGS, CREDENTIALS, "creche.db", "output", "pastes", "spool")


class Unconfinable(OSError):
    """No sandbox can be made for this workspace. The message says what to do."""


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
    repository = find_repository(workspace, lambda path: mounts.access(path) is Access.WRITE)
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
        is_projects = access is Access.WRITE and mounts.ruler(path) not in not_projects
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
