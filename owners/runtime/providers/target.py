"""Which model to ask, where, and as whom."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Literal
from urllib.parse import urlsplit

import orjson
from attrs import field, frozen

from owners.settings.providers import Price

Protocol = Literal["chat_completions", "responses", "anthropic"]

DEFAULT_ENDPOINTS: Mapping[Protocol, str] = {
    "chat_completions": "https://api.openai.com/v1",
    "responses": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
}
ANTHROPIC_VERSION = "2023-06-01"
IDENTITY_CHARS = 16


@frozen(kw_only=True)
class Target:
    profile: str
    protocol: Protocol
    endpoint: str
    model: str
    effort: str | None = None
    image_edge: int | None = None
    price: Price | None = None
    """What the profile says that this model costs."""
    api_key: str | None = field(default=None, repr=False)
    account_id: str | None = None
    """If set, the transport puts the account's token in `api_key` for each request."""
    first_token_seconds: float | None = None
    """None, here and below, stands for the transport's default."""
    silence_seconds: float | None = None

    @property
    def provider(self) -> str:
        return "anthropic" if self.protocol == "anthropic" else "openai"

    @property
    def identity(self) -> str:
        """Whose private data may be replayed. Signatures are bound to a model and an account."""
        facts = [self.protocol, self.url(""), self.model, self.account_id or self.api_key]
        return sha256(orjson.dumps(facts)).hexdigest()[:IDENTITY_CHARS]

    def headers(self) -> dict[str, str]:
        key = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        if self.protocol != "anthropic":
            return key
        if self.api_key and not self.account_id:
            key = {"x-api-key": self.api_key}
        return {"anthropic-version": ANTHROPIC_VERSION} | key

    def url(self, path: str) -> str:
        """`path` is what follows the version, such as "/models"."""
        endpoint = urlsplit(self.endpoint)
        base = endpoint.path.rstrip("/")
        if self.protocol == "anthropic":  # whose own clients take the endpoint without it
            base = base.removesuffix("/v1") + "/v1"
        return endpoint._replace(path=base + path).geturl()
