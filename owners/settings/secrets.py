"""Which values are secret, and where each may go.

A secret is hidden in tool output, so not every value can be one.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from urllib.parse import urlsplit

from attrs import frozen

from owners.common.shapes import Json
from owners.settings.rules import looks_private

HIDDEN = "***"
WORDLIKE_CHARS_MAX = 7
"""So short a secret may be part of another word by chance."""

_CREDENTIALS = [
    re.compile(pattern)
    for pattern in (
        r"://[^/:@\s]*:(?P<it>[^/\s]+)@",
        r"\b(?:[Bb]earer|Basic) +(?P<it>[\w.~+/=-]{8,})",
        r"(?<![\w/.-])(?P<it>(?:sk[-_]|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AKIA|AIza)[\w-]{16,})",
        # A long, random step of a URL's path, unless it is a Git commit.
        r"^https?://\S*?/(?![0-9a-f]{40}\b)(?P<it>(?=[\w=-]*\d)[\w=-]{32,})(?=[/?]|$)",
    )
]
# As in a query, a connection string, a header, JSON or --option=value.
_PAIR = re.compile(
    r"""(?<![\w/@-])(?=(?P<name>[\w-]+)["']?(?:=|:(?!//)) *["']?"""
    r"""(?:(?i:bearer|basic|token) +)?(?P<it>[^\s&;"']+))"""
)
_ABOUT_A_CREDENTIAL = re.compile(r"(?i)^--no-|[-_](file|path|dir|url|env|var|type|limit)$")
_NO_SECRET = re.compile(r"(?i)true|false|none|\$\{\w+\}|\$[A-Z_]+|")

# A password such as "postgres" is kept private, but to hide it everywhere would mangle code.
_PLAIN_WORD = re.compile("[a-z]{1,12}")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}

Exposed = list[tuple[str, str, object]]
"""The public values that seem to be credentials: each one's map, name and value."""


def is_private_name(name: str) -> bool:
    return looks_private(name.replace("-", "_"))


def _labels_credential(name: str, value: str) -> bool:
    is_count = value.isdecimal() and name.lower().endswith("tokens")
    is_harmless = is_count or _ABOUT_A_CREDENTIAL.search(name) or _NO_SECRET.fullmatch(value)
    return is_private_name(name) and not is_harmless


def _credentials_in(text: str) -> list[str]:
    found = [match["it"] for pattern in _CREDENTIALS for match in pattern.finditer(text)]
    found += [pair["it"] for pair in _PAIR.finditer(text) if _labels_credential(*pair.groups())]
    return [secret for secret in found if not _NO_SECRET.fullmatch(secret)]


def _follows_flag(flag: str, value: str) -> bool:
    is_pair = re.fullmatch(r"-[\w-]+", flag) and not value.startswith("-")
    return bool(is_pair) and _labels_credential(flag, value)


def credentials_among(arguments: Sequence[str]) -> Iterator[str]:
    for before, argument in zip(["", *arguments], arguments, strict=False):
        yield from [argument] if _follows_flag(before, argument) else _credentials_in(argument)


def mask(text: str, known: Iterable[str] = ()) -> str:
    """The text without what seems to be a credential, or is known to be one."""
    for secret in sorted({*_credentials_in(text), *known}, key=len, reverse=True):
        if not _NO_SECRET.fullmatch(secret):
            edges = r"(?<!\w){}(?!\w)" if len(secret) <= WORDLIKE_CHARS_MAX else "{}"
            text = re.sub(edges.format(re.escape(secret)), HIDDEN, text)
    return text


def mask_arguments(arguments: Sequence[str], known: Iterable[str] = ()) -> list[str]:
    return [
        HIDDEN if _follows_flag(before, argument) else mask(argument, known)
        for before, argument in zip(["", *arguments], arguments, strict=False)
    ]


def texts_in(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Each string of a JSON value, after the name that is nearest to it."""
    match value:
        case str():
            yield name, value
        case list():
            yield from (pair for item in value for pair in texts_in(item, name))
        case dict():
            yield from (pair for key in value for pair in texts_in(value[key], key))


def is_secret(name: str, value: object, known: Iterable[str] = ()) -> bool:
    """Of a variable, a header, or a field of a query or a body."""
    return any(
        _labels_credential(label, text) or mask(text, known) != text
        for label, text in texts_in(value, name)
    )


def to_withhold(secrets: Iterable[object]) -> Iterator[str]:
    """What of these secrets must be kept out of tools' output and of errors."""
    for _, text in texts_in(list(secrets)):
        parts = text, text.partition(" ")[2]  # as in "Bearer ..."
        yield from (part for part in parts if part and not _PLAIN_WORD.fullmatch(part))


def of_variables(granted: Mapping[str, str]) -> Iterator[str]:
    """A value that only says where a file is, as many do, would take other paths with it."""
    values = [value for value in granted.values() if not value.startswith(os.path.expanduser("~/"))]
    return to_withhold([*values, *(part for value in values for part in _credentials_in(value))])


def may_hold_credential(settings: str) -> bool:
    """Of another program's file, in whatever format. It errs on the side of yes."""
    label = r"(?i)(auth|token|secret|passw|credential|key)\w*[\"']?\s*[=:]"
    return bool(re.search(label, settings)) or is_secret("", settings)


def without_userinfo(text: str) -> str:
    """Without the login of any URL in it, nor the token that conda puts in its path."""
    return re.sub(r"(https?://)(?:[^/\s]*@)?([^/\s]*)(?:/t/[\w-]+(?=/))?", r"\1\2", text)


def without_echoes(patch: Json, saved: Json, shown: Json) -> Json:
    """A client may write back what it read. Where that was masked, the saved value stays."""
    rest = {}
    for key, value in patch.items():
        if saved.get(key) == shown.get(key):
            rest[key] = value
        elif value != shown.get(key):
            is_map = all(isinstance(each.get(key), dict) for each in (patch, saved, shown))
            rest[key] = without_echoes(value, saved[key], shown[key]) if is_map else value
    return rest


def made_secret(patch: Json, exposed: Exposed, saved: Json) -> Json:
    """The patch, with those values moved to its `secrets`, unless they clash with one."""
    for kind, name, value in exposed:
        secrets = patch.get("secrets", {})
        given = secrets.get(kind, {})
        if given[name] is None if name in given else saved.get(kind, {}).get(name, value) == value:
            public = patch.get(kind, {}) | {name: None}
            patch = patch | {kind: public, "secrets": secrets | {kind: given | {name: value}}}
    return patch


def origin(url: str) -> str:
    parts = urlsplit(url.lower())
    return f"{parts.scheme}://{parts.netloc.removesuffix(_DEFAULT_PORTS[parts.scheme])}"


@frozen(repr=False)
class Grant:
    """What a profile or an MCP server would be sent in confidence.

    A secret goes only to the origin, or the command, that it was given for. creds.json records that
    as `given_for`. So a patch that would move it is refused, and after an edit of settings.json by
    hand it is held back. One that has no such record yet is for wherever it is first seen to go.
    """

    secrets: Collection[str]
    """Not their values, but their names in a patch, such as "api_key" or "headers.Cookie"."""
    given_for: str | None
    destination: str
    is_command: bool = False

    @property
    def due(self) -> str | None:
        """What `given_for` should be."""
        return (self.given_for or self.destination) if self.secrets else None

    def require_in_place(self) -> None:
        if self.secrets and self.due != self.destination:
            raise ValueError(
                f"{self._complaint(self.secrets)}, or delete its 'given_for' in creds.json"
            )

    def patched(self, before: "Grant | None", patch: Json) -> str | None:
        """`given_for` after a patch. Raises ValueError if it takes along what it does not give."""
        given = set(_names(patch)) | set(_names(patch.get("secrets", {})))
        if not (before and (kept := set(self.secrets) - given)):
            return self.destination if self.secrets else None
        given_for = before.given_for or before.destination
        is_untouched = self.destination == before.destination and given.isdisjoint(self.secrets)
        if given_for != self.destination and not is_untouched:
            raise ValueError(f"{self._complaint(kept)}, or remove it")
        return given_for

    def _complaint(self, secrets: Collection[str]) -> str:
        # A command line is not quoted, as it may hold a credential.
        where = "another command" if self.is_command else f"another server, {self.destination}"
        return f"the saved {' and '.join(sorted(secrets))} would be sent to {where}. Give it again"


def _names(patch: Json) -> Iterator[str]:
    for key, value in patch.items():
        yield from (f"{key}.{name}" for name in value) if isinstance(value, dict) else [key]
