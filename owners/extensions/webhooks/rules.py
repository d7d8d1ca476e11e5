"""What a hook may be set to, and what a request to it must carry."""

import hmac
import re
from collections.abc import Collection, Mapping

from attrs import evolve

from owners.common.refusal import invalid
from owners.common.shapes import Json
from owners.extensions.webhooks.records import Hook

PREFIX_BYTES_MAX = 32
SECRET_BYTES_MIN, SECRET_BYTES_MAX = 16, 4096
EVENT_ID_BYTES_MAX = 128

SETTINGS = ("name", "enabled", "signature_scheme", "signature_header", "signature_prefix")

_USUAL_PREFIXES = {"hmac-sha256": "sha256=", "token": ""}
_EVENT_ID_HEADERS = ("X-Albedo-Event-Id", "X-GitHub-Delivery", "Idempotency-Key")
_EVENT_TYPE_HEADERS = {
    "x-github-event": "[a-z0-9_]{1,64}",
    "x-gitlab-event": "(?=.{1,64}$)([A-Za-z]+ )+Hook",
}
_TEXTS = {
    "session_id": (".*", 1, 512, ""),
    "name": ("[A-Za-z0-9_-]*", 1, 64, " of letters, digits, _ and -"),
    "signature_header": ("[A-Za-z0-9-]*", 1, 64, " of letters, digits and -"),
    "signature_prefix": (r"[^\r\n]*", 0, PREFIX_BYTES_MAX, " on one line"),
    "secret": ("(?s).*", SECRET_BYTES_MIN, SECRET_BYTES_MAX, ""),
}


def check(body: Json, allowed: Collection[str], required: Collection[str] = ()) -> None:
    """No refusal quotes a value, since one of them is a secret."""
    if missing := [name for name in required if name not in body]:
        raise invalid(f"The request needs {' and '.join(missing)}.")
    for name, value in body.items():
        if name not in allowed:
            raise invalid(f"The request may set only {', '.join(allowed)}.")
        if name in _TEXTS:
            _check_text(name, value, *_TEXTS[name])
        elif name == "signature_scheme":
            if value not in tuple(_USUAL_PREFIXES):
                raise invalid(f"{name} must be {' or '.join(_USUAL_PREFIXES)}.")
        elif not isinstance(value, bool):
            raise invalid(f"{name} must be true or false.")


def _check_text(name: str, value: object, pattern: str, least: int, most: int, form: str) -> None:
    is_well_formed = isinstance(value, str) and re.fullmatch(pattern, value)
    if not (is_well_formed and least <= len(str(value).encode()) <= most):
        raise invalid(f"{name} must be {least} to {most} bytes{form}.")


def changed(hook: Hook, settings: Json) -> Hook:
    """A new scheme brings its usual prefix, unless one is given."""
    if (scheme := settings.get("signature_scheme", hook.signature_scheme)) != hook.signature_scheme:
        hook = evolve(hook, signature_prefix=_USUAL_PREFIXES[scheme])
    return evolve(hook, **settings)


def require_sendable(hook: Hook, secret: str) -> None:
    if hook.signature_scheme == "token" and not (secret.isprintable() and secret == secret.strip()):
        raise invalid(
            "A header cannot carry a secret that has a control character, or a space at either "
            "end. Give the hook another secret."
        )


def is_signed(hook: Hook, secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    offered = headers.get(hook.signature_header.lower(), "").encode("latin-1")  # as it was sent
    prefix = hook.signature_prefix.encode().lstrip(b" \t")  # which HTTP strips from a header
    if hook.signature_scheme == "token":
        return hmac.compare_digest(offered, prefix + secret.encode())
    expected = prefix + hmac.new(secret.encode(), body, "sha256").hexdigest().encode()
    return hmac.compare_digest(offered[: len(prefix)] + offered[len(prefix) :].lower(), expected)


def event_id(headers: Mapping[str, str], body: bytes) -> str | None:
    """What stays the same when an event is sent again."""
    for name in _EVENT_ID_HEADERS:
        if (value := headers.get(name.lower())) is not None:
            if not 1 <= len(value) <= EVENT_ID_BYTES_MAX:
                raise invalid(f"{name} must be 1 to {EVENT_ID_BYTES_MAX} bytes.")
            return value
    # GitLab before 17.4 has only this, which an event shares with those that it sets off.
    if chain := headers.get("x-gitlab-event-uuid"):
        return hmac.new(chain.encode(), body, "sha256").hexdigest()
    return None


def event_type(headers: Mapping[str, str]) -> str | None:
    """No signature covers a header, so only plain words are passed on."""
    for name, form in _EVENT_TYPE_HEADERS.items():
        if re.fullmatch(form, value := headers.get(name, "")):
            return value
    return None


def is_ping(event_type: str | None, text: str) -> bool:
    """GitHub's test of a new webhook. The signed body must agree with the unsigned header."""
    return event_type == "ping" and '"zen"' in text
