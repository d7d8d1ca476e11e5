"""Seeing in a call's output that the sandbox was in its way, and naming the grant for it."""

import os
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from owners.common.identity import timestamp
from owners.common.shapes import Json
from owners.workspace import folders
from owners.workspace.sandbox import hosts
from owners.workspace.sandbox.layout import PRIVATE_NAMES, Layout
from owners.workspace.sandbox.mounts import SHARED, Access, real
from store.tables.encounters import Encounter

PATHS_MAX = 50

TROUBLE = re.compile(
    r"no such file|not exist|not found|cannot find|denied|read-only|refused|not permitted"
    r"|\bE(NOENT|ACCES|ROFS|CONNREFUSED)\b",
    re.IGNORECASE,
)
_UNWRITTEN = re.compile(r"read-only|EROFS|denied|EACCES", re.IGNORECASE)
_MAKING = re.compile(r"touch|creat|mkdir|(?<!\d)>")
_PATH = re.compile(
    r"""(?<=['"`\u2018])(?:~|\.\.)?/[^'"`\u2019\n]{1,1000}(?=['"`\u2019])"""
    r"""|(?<![\w.:/-])(?:~|\.\.)?/[^\s'"`\u2019:;,|&<>()\[\]]{1,1000}"""
)
_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|::1|refused", re.IGNORECASE)
_LISTENING = "0A"


def grant(encounter: Encounter) -> str | None:
    return encounter.option and f"--{encounter.option} {shlex.quote(encounter.name)}"


def describe(encounter: Encounter, session_id: str) -> str:
    refusal = f"sandbox: {encounter.name} {encounter.refusal}"
    way_out = f". Only the user can grant it: creche policy {session_id} {grant(encounter)}"
    return refusal + (way_out if encounter.option else "")


def view(encounter: Encounter) -> Json:
    facts = {name: getattr(encounter, name) for name in ("turn_id", "kind", "name", "refusal")}
    return facts | {"at": timestamp(encounter.at), "grant": grant(encounter)}


def about_variables(text: str, withheld: Collection[str]) -> Iterator[Encounter]:
    for name in withheld:
        if re.search(rf"(?<![\w=]){re.escape(name)}(?!\w)", text):
            yield Encounter("variable", name, "is withheld, as a secret", "env")


def about_paths(
    asked: str, output: str, layout: Layout, workspace: Path, own_home: Path, home: Path
) -> Iterator[Encounter]:
    """Of those in a line that complains, or if there is none, in the call. This blocks."""
    lines = [line for line in output.splitlines() if TROUBLE.search(line)] or [asked]
    found = ((name, line) for line in lines for name in _PATH.findall(line))
    private = [real(home / name) for name in ("", *PRIVATE_NAMES)]
    for name, line in dict(islice(found, PATHS_MAX)).items():
        with suppress(OSError, ValueError):
            path = workspace / re.sub("^~", lambda _: str(own_home), name.rstrip(".") or name)
            is_writing = line is not asked and _UNWRITTEN.search(line)
            if path.is_relative_to(own_home) and not os.path.lexists(path):  # It meant the user's.
                path = layout.user_home / path.relative_to(own_home)
            elif len(path.parts) < 3:
                continue
            exists, path = os.path.exists(path), real(path)
            access = layout.mounts.access(path)
            is_hidden = access not in (*SHARED, Access.DEVICES, Access.PROCESSES)
            if any(folders.is_within(path, each) for each in private) and access not in SHARED:
                if exists and is_hidden:
                    yield Encounter("path", str(path), "is creche's own, and is always hidden")
            elif is_writing and (access is Access.READ or (access is Access.HIDDEN and not exists)):
                yield _unwritable(path, layout.user_home)
            elif is_hidden and exists:
                option = "writable" if path.is_socket() else "readable"
                yield _hidden(path, option, layout.user_home)
            elif is_hidden and path.parent.is_dir() and not layout.mounts.shows(path.parent):
                option = "writable" if _MAKING.search(f"{line} {asked}") else "readable"
                yield _hidden(path.parent, option, layout.user_home)


def _hidden(path: Path, option: str, user_home: Path) -> Encounter:
    """No grant is suggested for the whole of the user's home."""
    return Encounter(
        "path", str(path), "is hidden", None if user_home.is_relative_to(path) else option
    )


def _unwritable(path: Path, user_home: Path) -> Encounter:
    """The grant is for its folder, unless that is the user's home."""
    place = next(each for each in (path, *path.parents) if each.is_dir())
    if user_home.is_relative_to(place):
        place = place.joinpath(*path.relative_to(place).parts[:1])
    is_grantable = not user_home.is_relative_to(place) and (place != path or path.exists())
    return Encounter("path", str(place), "is not writable", "writable" if is_grantable else None)


def about_ports(text: str, rules: hosts.Rules) -> Iterator[Encounter]:
    """Those that it names, where this machine has a server and the sandbox had none. Blocks."""
    if not _LOOPBACK.search(text):
        return
    listening = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/net/{table}") as file:
            rows = [line.split() for line in file]
            listening |= {int(row[1][-4:], 16) for row in rows if row[3] == _LISTENING}
    named = {int(number) for number in re.findall(r"(?:(?<=:)|port |, |-p ?)(\d{2,5})\b", text)}
    for port in sorted(named & listening):
        if why := rules.against_name(hosts.LOCALHOST, port):
            yield Encounter("host", hosts.join(hosts.LOCALHOST, port), why, "host")
