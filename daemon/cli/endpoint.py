"""The provider that the OPENAI_ or the ANTHROPIC_ variables describe."""

import json
import os
import re
from http.client import HTTPException
from urllib.parse import urlsplit

from attrs import field, frozen

from daemon.client.decoding import Json
from daemon.client.errors import ClientError

ANTHROPIC_VERSION = "2023-06-01"
LISTING_SECONDS_MAX = 10.0
LISTING_BYTES_MAX = 8 * 2**20
NAMED_MODELS_MAX = 8

KEY = re.compile("[!-~]+")
BASE_URL = re.compile(r"(?=[!-~]+$)https?://[^/@?#]+(/[^?#]*)?")


@frozen
class Vendor:
    extension: str
    url: str
    model: str

    def variable(self, name: str) -> str:
        return f"{self.extension.upper()}_{name}"

    def base(self, url: str | None) -> str:
        """In one spelling. Anthropic's own clients take a URL without its /v1."""
        url = (url or self.url).rstrip("/")
        return f"{url.removesuffix('/v1')}/v1" if self is ANTHROPIC else url


OPENAI = Vendor("openai", "https://api.openai.com/v1", "gpt-5.5")
ANTHROPIC = Vendor("anthropic", "https://api.anthropic.com/v1", "claude-sonnet-5-5")
VENDORS = (OPENAI, ANTHROPIC)
"""In order of preference."""


@frozen
class Endpoint:
    vendor: Vendor
    url: str | None
    api_key: str | None = field(repr=False)
    model: str | None

    @classmethod
    def from_environment(cls, vendor: Vendor) -> "Endpoint":
        url, key, model = (
            os.environ.get(vendor.variable(name), "").strip()
            for name in ("BASE_URL", "API_KEY", "MODEL")
        )
        return cls(vendor, url.rstrip("/") or None, key or None, model or None)

    @property
    def is_given(self) -> bool:
        return bool(self.api_key or (self.url and self.vendor is OPENAI))

    @property
    def base(self) -> str:
        return self.vendor.base(self.url)

    def profile(self, model: str | None) -> Json:
        """The profile to save. Asks the endpoint for its model, if nothing else names one."""
        self._check()
        profile = {
            "extension": self.vendor.extension,
            "endpoint": self.base,
            "model": model or self.model or self._default_model(),
            "api_key": self.api_key,
        }
        if self.vendor is OPENAI:
            profile["protocol"] = "responses" if self.base == OPENAI.url else "chat_completions"
        return profile

    def _check(self) -> None:
        """Neither value is quoted back: either may hold a secret."""
        variable = self.vendor.variable
        if self.api_key and not KEY.fullmatch(self.api_key):
            raise ClientError(
                f"{variable('API_KEY')} must be printable ASCII, with no space in it."
            )
        if self.url and not BASE_URL.fullmatch(self.url):
            raise ClientError(
                f"{variable('BASE_URL')} must be a URL such as http://127.0.0.1:8080/v1, "
                "with no password, query or fragment."
            )

    def _default_model(self) -> str:
        if self.base == self.vendor.url:
            return self.vendor.model
        try:
            models = self.models()
        except ClientError as error:
            if self.vendor is ANTHROPIC:  # whose gateways often serve messages and nothing else
                return ANTHROPIC.model
            raise ClientError(
                f"{error}\nCheck OPENAI_BASE_URL (it usually ends in /v1) and OPENAI_API_KEY, "
                "or name the model with -m."
            ) from None
        if len(models) == 1:
            return models[0]
        if self.vendor is ANTHROPIC and ANTHROPIC.model in models:
            return ANTHROPIC.model
        raise ClientError(
            f"{self.base} lists {len(models)} models. Name one with -m.{some(models)}"
        )

    def models(self) -> list[str]:
        """Asked directly, since the daemon sends a key only to the endpoint of a saved profile."""
        try:
            return _list_models(self.base, self._headers())
        except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
            from owners.common.network import advice  # which loads ssl

            why = error if isinstance(error, OSError) else "its reply is not a list of models"
            why = advice(error) or why
            raise ClientError(
                f"Could not ask {self.base}/models which model to use: {why}."
            ) from None

    def _headers(self) -> dict[str, str]:
        if self.vendor is ANTHROPIC:
            return {"x-api-key": self.api_key or "", "anthropic-version": ANTHROPIC_VERSION}
        return {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}


def some(models: list[str]) -> str:
    more = ["…"] if len(models) > NAMED_MODELS_MAX else []
    return "".join(f"\n  {model}" for model in models[:NAMED_MODELS_MAX] + more)


def _list_models(url: str, headers: dict[str, str]) -> list[str]:
    # Only a first run needs these, and every command would pay to load them.
    from urllib.request import ProxyHandler, Request, build_opener

    from owners.common.network import is_loopback

    request = Request(f"{url}/models", headers={"User-Agent": "creche"})
    for name, value in headers.items():
        request.add_unredirected_header(name, value)
    proxies = ProxyHandler({} if is_loopback(urlsplit(url)) else None)
    with build_opener(proxies).open(request, timeout=LISTING_SECONDS_MAX) as response:
        listing = json.loads(response.read(LISTING_BYTES_MAX))
    return [str(model["id"]) for model in listing["data"]]
