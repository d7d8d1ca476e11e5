"""Finding the skills and instruction files of a workspace and of its user. It all blocks."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Literal

from attrs import evolve, field, frozen

from owners.common.text import mend
from owners.runtime.composition import documents
from owners.runtime.composition.documents import Bounds, Skipped, read_text
from owners.workspace import folders
from owners.workspace.sandbox.layout import PRIVATE_NAMES
from owners.workspace.sandbox.toolchains import SKILL_FOLDERS
from store.rows import Reason

SKILLS_MAX = 256
FOLDER_ENTRIES_MAX = 100_000
PARENT_FOLDERS_MAX = 32

INSTRUCTION_FILES = ("agents.md", "claude.md")
USERS_INSTRUCTION_FILES = ((".agents", "agents.md"), (".claude", "claude.md"))

_KEPT_BESIDE_SKILLS = re.compile(r"\.|(readme|license)(\.|$)", re.IGNORECASE)

Redact = Callable[[str], str]


@frozen
class Document:
    kind: Literal["skill", "instruction"]
    label: str
    """Its place, as from the workspace or `~`. It stays the same when a session moves."""
    path: Path
    title: str
    bounds: Bounds
    real_path: Path | None = None
    description: str = ""
    digest: str | None = None
    """None if it cannot be used, and then `diagnostic` says why."""
    diagnostic: Reason | None = None
    shadowed_by: str | None = None
    is_for_model: bool = True
    text: str = field(default="", repr=False)
    """Of instructions only. A skill's body is read when it is called for."""

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.label}"


@frozen
class Found:
    workspace: str
    documents: tuple[Document, ...] = ()
    diagnostics: tuple[Reason, ...] = ()


def _in_any_case(names: list[str], wanted: str) -> str | None:
    return next((name for name in names if name.casefold() == wanted), None)


def _folders_from_repository_root(workspace: Path) -> list[Path]:
    """Only the user's own repository counts: anyone can make one in a shared parent like /tmp."""
    upwards = [workspace, *workspace.parents][:PARENT_FOLDERS_MAX]
    for count, folder in enumerate(upwards, 1):
        with suppress(OSError):
            is_ours = (folder / ".git").lstat().st_uid == os.geteuid()
            return upwards[:count][::-1] if is_ours else [workspace]
    return [workspace]


def _shadow(loser: Document, winner: Document) -> Document:
    why = Reason("shadowed", f"{winner.label} is used in place of {loser.label}.")
    return evolve(loser, shadowed_by=winner.id, diagnostic=why, text="")


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def _is_broken_link(path: Path) -> bool:
    return os.path.islink(path) and not os.path.exists(path)


def _instruction(path: Path, label: str, bounds: Bounds) -> Document:
    document = Document("instruction", label, path, label, bounds)
    try:
        text = read_text(path, label, bounds)
    except Skipped as skipped:
        return evolve(document, diagnostic=skipped.reason(label))
    read = evolve(document, real_path=text.real_path, diagnostic=text.warning)
    return evolve(read, text=text.content, digest=_digest(text.content))


class _Search:
    def __init__(self, workspace: Path, user_home: Path, home: Path, redact: Redact) -> None:
        self._workspace, self._user_home, self._redact = workspace, user_home, redact
        self._real_user_home = os.path.realpath(user_home)
        self._private = ("/proc", *(os.path.realpath(home / name) for name in ("", *PRIVATE_NAMES)))
        self._from_root = _folders_from_repository_root(workspace)
        self._bounds = self._bounds_of(workspace)
        self.diagnostics: list[Reason] = []

    def _bounds_of(self, folder: Path) -> Bounds:
        """The repository. But one of dotfiles at `~` holds all that its user has, and is theirs."""
        fences = (self._from_root[0], folder)
        projects = (each for each in fences if not folders.is_within(self._real_user_home, each))
        return Bounds(next(projects, None), self._private)

    def _names(self, folder: Path, bounds: Bounds) -> list[str]:
        entries = islice(folders.scan(bounds.resolve(folder)), FOLDER_ENTRIES_MAX)
        if len(names := sorted(entry.name for entry in entries)) == FOLDER_ENTRIES_MAX:
            detail = f"Only {len(names)} entries of {mend(str(folder))[-1000:]} were looked at."
            self.diagnostics.append(Reason("folder_cut", detail))
        return names

    def _list(self, folder: Path, bounds: Bounds) -> list[str]:
        label = mend(str(folder))[-1000:]
        try:
            return self._names(folder, bounds)
        except Skipped as skipped:
            self.diagnostics.append(skipped.reason(label))
        except OSError as error:
            if folder == self._workspace:
                raise
            is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
            if not is_absent or os.path.lexists(folder) or _is_broken_link(folder.parent):
                detail = f"{label} cannot be listed: {error.strerror}."
                self.diagnostics.append(Reason("folder_unreadable", detail))
        return []

    def _instruction_places(self) -> Iterator[tuple[Bounds, list[tuple[Path, str, str]]]]:
        """From the most general to the most particular. Each place has one file in use."""
        home, files = self._user_home, USERS_INSTRUCTION_FILES
        yield self._bounds, [(home / folder, f"~/{folder}/", name) for folder, name in files]
        for folder in self._from_root:
            prefix = "../" * (len(self._workspace.parts) - len(folder.parts))
            yield self._bounds_of(folder), [(folder, prefix, name) for name in INSTRUCTION_FILES]

    def instructions(self) -> Iterator[Document]:
        by_real_path: dict[Path | None, Document] = {}
        for bounds, place in self._instruction_places():
            listings = {folder: self._list(folder, bounds) for folder in {s[0] for s in place}}
            chosen = None
            for folder, prefix, wanted in place:
                if name := _in_any_case(listings[folder], wanted):
                    document = _instruction(folder / name, prefix + name, bounds)
                    if winner := chosen or by_real_path.get(document.real_path):
                        document, chosen = _shadow(document, winner), winner
                    elif document.digest:
                        chosen = by_real_path[document.real_path] = document
                    yield document

    def _skill_folders(self) -> Iterator[tuple[Path, str]]:
        for root, prefix in ({self._workspace: ""} | {self._user_home: "~/"}).items():
            for folder in SKILL_FOLDERS:
                for name in self._list(root / folder, self._bounds):
                    path = root / folder / name
                    if not _KEPT_BESIDE_SKILLS.match(name) or self._holds_skill(path):
                        yield path, mend(f"{prefix}{folder}/{name}")

    def _holds_skill(self, folder: Path) -> bool:
        with suppress(Skipped):
            return bool(self._skill_file(folder))
        return False

    def _skill_file(self, folder: Path) -> Path:
        try:
            if name := _in_any_case(self._names(folder, self._bounds), "skill.md"):
                return folder / name
        except NotADirectoryError:
            pass
        except OSError as error:
            raise Skipped("file_unreadable", str(error.strerror)) from None
        raise Skipped("skill_invalid", "a skill is a folder that holds a SKILL.md")

    def skills(self) -> Iterator[Document]:
        by_name: dict[str, Document] = {}
        for count, (folder, label) in enumerate(self._skill_folders()):
            if count == SKILLS_MAX:
                detail = f"There are over {SKILLS_MAX} skills. {label} and the rest were left out."
                self.diagnostics.append(Reason("too_many_skills", detail))
                return
            skill = self._skill(folder, label)
            winner = by_name.setdefault(skill.title.casefold(), skill) if skill.digest else skill
            yield skill if winner is skill else _shadow(skill, winner)

    def _skill(self, folder: Path, label: str) -> Document:
        document = Document("skill", label, folder, mend(folder.name), self._bounds)
        try:
            document = evolve(document, path=self._skill_file(folder))
            if folder.name.startswith("."):
                raise Skipped("skill_invalid", "its folder is hidden. Take the dot off its name")
            text = read_text(document.path, label, self._bounds)
            skill = documents.parse_skill(text.content, folder.name)
        except Skipped as skipped:
            return evolve(document, diagnostic=skipped.reason(label))
        warning, chars_max = text.warning, documents.DESCRIPTION_CHARS_MAX
        if len(skill.description) > chars_max:
            detail = f"The description of {label} was cut to {chars_max} characters."
            warning = Reason("description_cut", detail)
        return evolve(
            document,
            title=skill.name,
            description=self._redact(skill.description)[:chars_max],
            is_for_model=skill.is_for_model,
            real_path=text.real_path,
            digest=_digest(text.content),
            diagnostic=warning,
        )


def discover(workspace: Path, *, user_home: Path, home: Path, redact: Redact) -> Found:
    """Raises OSError only for the workspace itself. Any other trouble is in the result."""
    search = _Search(workspace, user_home, home, redact)
    found = (*search.instructions(), *search.skills())
    return Found(str(workspace), found, tuple(search.diagnostics))
