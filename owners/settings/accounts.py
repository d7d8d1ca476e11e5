"""What a login leaves in creds.json."""

from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import urlsplit

from attrs import Attribute, field, frozen
from attrs.validators import max_len, optional

from owners.common.network import is_loopback
from owners.settings import rules

LABEL_CHARS_MAX = 256


def is_safe_url(url: str) -> bool:
    """Whether a credential may be sent there."""
    return rules.is_web_url(url) and (url.startswith("https:") or is_loopback(urlsplit(url)))


def safe_url(_: object, attribute: "Attribute[Any]", url: str) -> None:
    if not is_safe_url(url):
        raise ValueError(
            f"'{attribute.name}' must be an https URL, or an http one on loopback, "
            "with no password or fragment"
        )


@frozen(repr=False)
class Client:
    """Who creche is to an issuer, and where it asks for tokens."""

    id: str
    token_endpoint: str = field(validator=safe_url)
    secret: str | None = None
    auth_method: Literal["none", "client_secret_basic", "client_secret_post"] = "none"


@frozen(repr=False)
class Account:
    provider: str = field(validator=rules.name)
    access_token: str = field(validator=rules.header_safe)
    label: str = field(default="", validator=max_len(LABEL_CHARS_MAX))
    issuer: str = ""
    subject: str | None = None
    """The issuer's name for the user, if it gave one."""
    audience: str | None = None
    endpoint: str | None = field(default=None, validator=optional(safe_url))
    """Where the token is good, if the login's provider serves models itself."""
    client: Client | None = None
    refresh_token: str | None = None
    expires_at: int | None = None
    needs_login: bool = False
    """The issuer has refused the refresh token."""
    login_id: str | None = None
    """The login that saved it, which after a crash shows that this login did complete."""

    def secrets(self) -> Iterator[str]:
        client_secret = self.client.secret if self.client else None
        yield from filter(None, (self.access_token, self.refresh_token, client_secret))
