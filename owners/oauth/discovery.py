"""Finding an issuer's endpoints, and what it supports."""

from urllib.parse import urlsplit

from attrs import frozen

from owners.common.network import is_loopback
from owners.common.shapes import Json
from owners.oauth.peer import Peer, failure, text_in
from owners.oauth.providers import FlowKind, IssuerForm
from owners.settings.accounts import Client, is_safe_url

USUAL_SCOPES = ("openid", "profile", "email", "offline_access")


@frozen(repr=False)
class Issuer:
    url: str
    start_endpoint: str
    """Of authorization, or of device authorization, as the flow needs."""
    userinfo_endpoint: str | None
    client: Client
    scope: str | None


def is_same_issuer(ours: str, theirs: object) -> bool:
    return isinstance(theirs, str) and ours.rstrip("/").lower() == theirs.rstrip("/").lower()


async def _fetch(peer: Peer, issuer: str) -> Json:
    url = urlsplit(issuer)
    path = url.path.rstrip("/")
    for place in (  # OpenID Connect's, and RFC 8414's
        f"{path}/.well-known/openid-configuration",
        f"/.well-known/oauth-authorization-server{path}",
    ):
        answer = await peer.ask(url._replace(path=place).geturl())
        if answer.status == 200 and (named := text_in(answer.body, "issuer")):
            if not is_same_issuer(issuer, named):
                detail = f"{issuer} calls itself {peer.quote(named)}. If that is right, name it so."
                raise failure("issuer_invalid", detail)
            return answer.body
        if answer.status >= 500:
            raise peer.refusal(answer.body, answer.status)
    raise failure(
        "issuer_invalid",
        f"{issuer} has no discovery document (status {answer.status}). Check the URL, or give "
        "token_endpoint with authorization_endpoint or device_authorization_endpoint.",
    )


def _published_url(issuer: str, metadata: Json, name: str) -> str | None:
    """An issuer on the network is not to send us to a port of this machine."""
    url = text_in(metadata, name)
    if url and is_safe_url(url) and is_loopback(urlsplit(url)) <= is_loopback(urlsplit(issuer)):
        return url
    return None


def _endpoint(form: IssuerForm, metadata: Json, name: str) -> str:
    url: str | None = getattr(form, name) or _published_url(form.issuer, metadata, name)
    if url is None:
        detail = f"{form.issuer} publishes no {name} with https. Give one, or use another flow."
        raise failure("issuer_invalid", detail)
    return url


def _listed(metadata: Json, name: str) -> list[object]:
    return value if isinstance(value := metadata.get(name), list) else []


def _client(form: IssuerForm, metadata: Json) -> Client:
    endpoint = _endpoint(form, metadata, "token_endpoint")
    if form.client_secret is None:
        return Client(form.client_id, endpoint)
    methods = _listed(metadata, "token_endpoint_auth_methods_supported")
    if "client_secret_post" in methods and "client_secret_basic" not in methods:
        return Client(form.client_id, endpoint, form.client_secret, "client_secret_post")
    return Client(form.client_id, endpoint, form.client_secret, "client_secret_basic")


def _usual_scope(metadata: Json) -> str | None:
    is_openid = "id_token_signing_alg_values_supported" in metadata
    supported = _listed(metadata, "scopes_supported") or ["openid"] * is_openid
    return " ".join(scope for scope in USUAL_SCOPES if scope in supported) or None


async def discover(peer: Peer, form: IssuerForm, kind: FlowKind) -> Issuer:
    start = "device_authorization_endpoint" if kind == "device" else "authorization_endpoint"
    is_given = form.token_endpoint and getattr(form, start)
    metadata = {} if is_given else await _fetch(peer, form.issuer)
    return Issuer(
        form.issuer.rstrip("/"),
        _endpoint(form, metadata, start),
        _published_url(form.issuer, metadata, "userinfo_endpoint"),
        _client(form, metadata),
        form.scope or _usual_scope(metadata),
    )
