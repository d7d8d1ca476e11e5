"""What a checkpoint leaves out, and why. These are pure rules."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

FILE_BYTES_MAX = 32 * 2**20
IGNORED_FILE_BYTES_MAX = 2**20
IGNORED_FOLDER_FILES_MAX = 1000
IGNORED_FOLDER_BYTES_MAX = 16 * 2**20
FILES_MAX = 200_000  # Of a workspace, and as many again of its repository.
BYTES_MAX = 2 * 2**30  # Likewise.
DEPTH_MAX = 100
SCAN_SECONDS_MAX = 60.0
FREE_BYTES_MIN = 2**30
PATTERNS_MAX = 2000

REBUILT = "holds dependencies or a cache"
BUILT = "is ignored by git, and named as a build is"
IGNORED = "is ignored by git, and large"
TOO_LARGE = f"is over {FILE_BYTES_MAX // 2**20} MiB"
PAST_THE_LIMIT = f"is past the limit of {FILES_MAX:,} files or {BYTES_MAX // 2**30} GiB"
TOO_DEEP = f"is over {DEPTH_MAX} folders deep"
TOO_SLOW = f"was not reached in {SCAN_SECONDS_MAX:.0f} s"
NO_ROOM = "does not fit on the disk of creche's home"
UNREADABLE = "cannot be read"
A_HOME = "is your home folder, or holds it"
OURS = "is creche's own"

# These are skipped unless git tracks something in them, and the next only if it also ignores them.
_ALWAYS_REBUILT = frozenset(
    "node_modules __pycache__ .tox .nox .gradle .next .nuxt .terraform".split()  # noqa: SIM905
)
_OFTEN_REBUILT = frozenset(
    "build _build dist target out obj vendor deps coverage htmlcov .cache .hypothesis".split()  # noqa: SIM905
)
SIGNS_OF_REBUILT = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")


class Pattern(NamedTuple):
    folder: str
    glob: str
    ignores: bool


def patterns(folder: str, gitignore: str) -> list[Pattern]:
    lines = (line.strip() for line in gitignore.removeprefix("\ufeff").splitlines()[:PATTERNS_MAX])
    return [
        Pattern(folder, line.removeprefix("!"), line[0] != "!")
        for line in lines
        if line and line[0] != "#"
    ]


def _fits(pattern: Pattern, path: str, is_folder: bool) -> bool:
    """Nearly as git does it. A library's regular expressions could be made to run for ever."""
    if pattern.glob.endswith("/") and not is_folder:
        return False
    if "/" not in (glob := pattern.glob.rstrip("/")):
        return fnmatchcase(path.rpartition("/")[2], glob)
    below, glob = path.removeprefix(pattern.folder), f"/{glob.lstrip('/')}"
    is_as_deep = "**" in glob or below.count("/") == glob.count("/")
    return is_as_deep and (
        fnmatchcase(below, glob) or fnmatchcase(below, glob.replace("/**/", "/"))
    )


def is_ignored(rules: Sequence[Pattern], path: str, *, is_folder: bool) -> bool:
    return next((rule.ignores for rule in reversed(rules) if _fits(rule, path, is_folder)), False)


def against_name(folder: str, *, has_sign: bool, is_ignored: bool) -> str | None:
    if has_sign or folder in _ALWAYS_REBUILT:
        return REBUILT
    return BUILT if is_ignored and folder in _OFTEN_REBUILT else None
