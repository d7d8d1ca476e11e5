"""The Agent Skills format: a SKILL.md, of front matter and a body."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from attrs import frozen
from yaml12 import parse_yaml

from owners.common.text import mend, squashed
from owners.runtime.composition.texts import Skipped

DESCRIPTION_CHARS_MAX = 1024
ARGUMENT_CHARS_MAX = 2**20  # over all the places that they go
FRONT_MATTER_CHARS_MAX = 16 * 1024

_PARTS = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?:[ \t].*)?$)*)", re.MULTILINE)
_NAME = re.compile(r"\w[\w.-]{0,63}")
_NO = ("", "false", "no", "off", "0")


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


def parse(content: str, folder_name: str) -> Skill:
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


def present(skill: Skill, path: Path, arguments: str | None = None) -> str:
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
