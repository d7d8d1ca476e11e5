"""What one can log in to, and the form that each asks for."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import field, frozen
from attrs.validators import ge, le, max_len, optional

from owners.common.forms import form_field
from owners.common.refusal import invalid
from owners.common.shapes import Json, structure
from owners.settings.providers import LABEL_CHARS_MAX, safe_url

FlowKind = Literal["browser", "manual", "device"]

OPENROUTER_URL = "https://openrouter.ai"
VALUE_CHARS_MAX = 1024
PORT_MAX = 65535

_short: Any = max_len(VALUE_CHARS_MAX)
_url: Any = [_short, safe_url]


def _optional(*validators: Any) -> Any:
    return field(default=None, validator=optional(list(validators)))


@frozen(repr=False)
class IssuerForm:
    issuer: str = field(validator=_url)
    client_id: str = field(validator=_short)
    client_secret: str | None = _optional(_short)
    scope: str | None = _optional(_short)
    audience: str | None = _optional(_short)
    callback_port: int | None = _optional(ge(1), le(PORT_MAX))
    label: str | None = _optional(max_len(LABEL_CHARS_MAX))
    authorization_endpoint: str | None = _optional(*_url)
    token_endpoint: str | None = _optional(*_url)
    device_authorization_endpoint: str | None = _optional(*_url)


@frozen
class OpenRouterForm:
    base_url: str = field(default=OPENROUTER_URL, validator=_url)


Form = IssuerForm | OpenRouterForm


@frozen
class Provider:
    label: str
    detail: str
    flows: tuple[FlowKind, ...]
    """The first is the default."""
    form: type[IssuerForm] | type[OpenRouterForm]
    fields: list[Json]


_UNDISCOVERED = "Only for an issuer that publishes no discovery document."

PROVIDERS: Mapping[str, Provider] = {
    "oauth": Provider(
        "OAuth 2.0 or OpenID Connect",
        "Any issuer at which you have a client ID, such as the one before a company's gateway.",
        ("browser", "manual", "device"),
        IssuerForm,
        [
            form_field("issuer", "Issuer", "Its URL.", required=True),
            form_field("client_id", "Client ID", "As registered at the issuer.", required=True),
            form_field("client_secret", "Client secret", "If the client has one.", type="secret"),
            form_field("scope", "Scope", "Names with spaces between them."),
            form_field(
                "audience", "Audience", "The API that the token is for, if it must be named."
            ),
            form_field(
                "callback_port",
                "Callback port",
                "If the client is registered with a fixed one: http://127.0.0.1:PORT/callback.",
                type="integer",
                minimum=1,
                maximum=PORT_MAX,
            ),
            form_field("label", "Label", "A name for the account."),
            form_field("authorization_endpoint", "Authorization endpoint", _UNDISCOVERED),
            form_field("token_endpoint", "Token endpoint", _UNDISCOVERED),
            form_field("device_authorization_endpoint", "Device endpoint", _UNDISCOVERED),
        ],
    ),
    "openrouter": Provider(
        "OpenRouter",
        "Makes an API key in your OpenRouter account.",
        ("browser", "manual"),
        OpenRouterForm,
        [form_field("base_url", "Base URL", "Where OpenRouter is.", default=OPENROUTER_URL)],
    ),
}


def read_request(request: Json) -> tuple[FlowKind, Form]:
    if (provider := PROVIDERS.get(request["provider"])) is None:
        raise invalid(f"The provider must be one of: {', '.join(PROVIDERS)}.")
    if (kind := request.get("flow", provider.flows[0])) not in provider.flows:
        raise invalid(f"This provider's flow must be one of: {', '.join(provider.flows)}.")
    # A form sends its blank fields too, and a pasted value often ends in a line break.
    tidy = {k: v.strip() if isinstance(v, str) else v for k, v in request["values"].items()}
    try:
        form: Any = structure({k: v for k, v in tidy.items() if v != ""}, provider.form)
    except ValueError as error:
        raise invalid(f"The values do not fit the provider's fields: {error}.") from None
    return kind, form
