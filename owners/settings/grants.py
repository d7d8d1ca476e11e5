"""A secret goes only to the origin, or the command, that it was given for.

creds.json records that beside the secrets, as `given_for`. So a patch that would move them is
refused, and after an edit of settings.json by hand they are held back. Secrets that have no such
record yet are for wherever they are first seen to go.
"""

from collections.abc import Collection, Iterator
from urllib.parse import urlsplit

from attrs import frozen

from owners.common.shapes import Json

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def origin(url: str) -> str:
    parts = urlsplit(url.lower())
    return f"{parts.scheme}://{parts.netloc.removesuffix(_DEFAULT_PORTS[parts.scheme])}"


@frozen(repr=False)
class Grant:
    """What a profile or an MCP server would be sent in confidence."""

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
