"""Which model to ask, where, and as whom."""

from hashlib import sha256
from urllib.parse import urlsplit

import orjson
from attrs import field, frozen

from owners.settings.providers import DEFAULT_ENDPOINTS as DEFAULT_ENDPOINTS
from owners.settings.providers import Extras, Price
from owners.settings.providers import Protocol as Protocol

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
    extras: Extras = field(factory=Extras, repr=False, hash=False)
    """Public and secret together."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """The profile's, to be kept out of errors."""
    first_token_seconds: float | None = None
    """None, here and below, stands for the transport's default."""
    silence_seconds: float | None = None

    @property
    def provider(self) -> str:
        return "anthropic" if self.protocol == "anthropic" else "openai"

    @property
    def identity(self) -> str:
        """Whose private data may be replayed. Signatures are bound to a model and an account."""
        facts = [self.protocol, self.url(""), self.model, self.caller]
        return sha256(orjson.dumps(facts)).hexdigest()[:IDENTITY_CHARS]

    @property
    def caller(self) -> str | None:
        """Who the provider takes us for. A header or the query may be what tells it."""
        who, headers, query = (
            self.account_id or self.api_key,
            self.extras.headers,
            self.extras.query,
        )
        if headers or query:
            return orjson.dumps([who, headers, query], option=orjson.OPT_SORT_KEYS).decode()
        return who

    def headers(self) -> dict[str, str]:
        own = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        if self.protocol == "anthropic":
            if self.api_key and not self.account_id:
                own = {"x-api-key": self.api_key}
            own["anthropic-version"] = ANTHROPIC_VERSION
        replaced = set(map(str.lower, self.extras.headers))
        return {
            name: own[name] for name in own if name.lower() not in replaced
        } | self.extras.headers

    def url(self, path: str) -> str:
        """`path` is what follows the version, such as "/models"."""
        endpoint = urlsplit(self.endpoint)
        base = endpoint.path.rstrip("/")
        if self.protocol == "anthropic":  # whose own clients take the endpoint without it
            base = base.removesuffix("/v1") + "/v1"
        return endpoint._replace(path=base + path).geturl()
