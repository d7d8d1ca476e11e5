"""Reading a file that is bound for a model's prompt: instructions, or a skill's SKILL.md."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from attrs import frozen
from yaml12 import parse_yaml

from owners.common.text import mend, squashed
from owners.workspace import folders
from owners.workspace.sandbox.layout import WORKTREES
from store.rows import Reason

TEXT_BYTES_MAX = 128 * 1024
DESCRIPTION_CHARS_MAX = 1024
ARGUMENT_CHARS_MAX = 2**20  # over all the places that they go
FRONT_MATTER_CHARS_MAX = 16 * 1024

# No clone brings these. They are the user's, though they lie in the repository.
_USERS_SECRETS = re.compile(r"(^|/)(\.git/|\.env(rc|\.[^/]*)?$)", re.IGNORECASE)
_PARTS = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?:[ \t].*)?$)*)", re.MULTILINE)
_NAME = re.compile(r"\w[\w.-]{0,63}")
_NO = ("", "false", "no", "off", "0")


class Skipped(Exception):
    def __init__(self, code: str, why: str) -> None:
        super().__init__(why)
        self.code = code

    def reason(self, label: str) -> Reason:
        return Reason(self.code, f"{label} was left out: {self}.")


@frozen
class Bounds:
    """Where links may lead."""

    fence: Path | None
    """Whoever wrote the links in this folder is not trusted with any file outside it."""
    private: tuple[str, ...]
    """No link may lead into these."""

    def resolve(self, path: Path) -> Path:
        try:
            real_path = folders.resolve(path, self.fence)
        except folders.LeadsOut:
            where = mend(str(self.fence))[-1000:]
            why = f"it links out of {where}. Copy it in, or link to it from ~/.agents"
            raise Skipped("file_outside", why) from None
        # A worktree lies in creche's home, and its own files are none of creche's.
        is_own = self.fence and folders.is_within(real_path, self.fence)
        closed = (
            p
            for p in self.private
            if not (is_own and folders.is_within(str(self.fence), f"{p}/{WORKTREES}"))
        )
        if any(folders.is_within(real_path, each) for each in closed):
            raise Skipped("file_private", "it leads to creche's own files")
        if is_own and _USERS_SECRETS.search(str(real_path).removeprefix(str(self.fence))):
            raise Skipped("file_private", "it leads to .git or .env, which may hold secrets")
        return real_path


@frozen
class Text:
    content: str
    real_path: Path
    warning: Reason | None


def read_text(path: Path, label: str, bounds: Bounds) -> Text:
    """This blocks."""
    try:
        with folders.opened_file(real_path := bounds.resolve(path)) as file:
            data = file.read(TEXT_BYTES_MAX + 1)
    except OSError as error:
        raise Skipped("file_unreadable", str(error.strerror)) from None
    if b"\0" in data or data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise Skipped("file_not_utf8", "it is UTF-16, or is not text. Save it as UTF-8")
    content = "\n".join(data[:TEXT_BYTES_MAX].decode("utf-8-sig", "replace").splitlines())
    warning = None
    if len(data) > TEXT_BYTES_MAX:
        detail = f"Only the first {TEXT_BYTES_MAX // 1024} KiB of {label} are in use."
        warning = Reason("file_cut", detail)
    elif "\ufffd" in content:
        detail = f"{label} has bytes that are not UTF-8, which were replaced. Save it as UTF-8."
        warning = Reason("file_not_utf8", detail)
    return Text(content, real_path, warning)


@frozen
class Skill:
    name: str
    description: str
    body: str
    is_for_model: bool
    """False if only its user may call for it."""


@lru_cache(maxsize=1024)
def _scalar(value: str) -> str:
    """People write `Use when: a test fails, as in #12`, which YAML would refuse or cut short."""
    if value.lstrip()[:1] in ('"', "'", ">", "|"):
        with suppress(ValueError):
            match parse_yaml(f"value: {value.lstrip()}"):
                case {"value": str(unquoted)}:
                    value = unquoted
    return mend(" ".join(value.split()))


def parse_skill(content: str, folder_name: str) -> Skill:
    """The Agent Skills format: front matter and a body."""
    if (parts := _PARTS.match(content)) is None or len(parts[1]) > FRONT_MATTER_CHARS_MAX:
        raise Skipped("skill_invalid", "it must begin with a short header between two --- lines")
    fields = {squashed(key): value for key, value in _FIELD.findall(parts[1])}
    name, description, by_hand_only = (
        _scalar(fields.get(key, "")) for key in ("name", "description", "disablemodelinvocation")
    )
    if not description:
        raise Skipped("skill_invalid", "its header has no description. Add one")
    if not (name := next(filter(_NAME.fullmatch, (name, folder_name)), "")):
        raise Skipped("skill_invalid", "give it a name of up to 64 letters, digits and hyphens")
    return Skill(name, description, parts[2].strip(), by_hand_only.casefold() in _NO)


def present_skill(skill: Skill, path: Path, arguments: str | None = None) -> str:
    """What a model reads: when it has asked for the skill, or with `arguments`, its user has."""
    where = mend(f"from {path}. The files that it names are relative to that folder")
    if arguments is None:
        return f"The skill {skill.name}, {where}.\n\n{skill.body}"
    if skill.body.count("$ARGUMENTS") * len(arguments) > ARGUMENT_CHARS_MAX:
        raise Skipped("skill_too_large", "with these arguments it is too long. Put them in a file")
    body = skill.body.replace("$ARGUMENTS", arguments)
    if arguments.strip() and "$ARGUMENTS" not in skill.body:
        body += f"\n\nMy request: {arguments}"
    return f"Follow the skill {skill.name}, {where}.\n\n{body}"
