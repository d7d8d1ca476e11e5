"""Making, showing and changing hooks."""

from urllib.parse import urlsplit

import click
from attrs import asdict, frozen

from daemon.cli import asking
from daemon.cli.screen import Screen
from daemon.cli.target import Target
from daemon.client.api import Client, new_id
from daemon.client.decoding import Json, decode, given
from daemon.client.errors import ClientError
from daemon.client.naming import is_whole_id, the_one
from daemon.client.paging import listing
from daemon.client.resources import Change, Resource, Valued, post
from daemon.client.shapes import Reason
from daemon.client.transport import Request, below

BASE = "/extensions/webhooks"
HOOKS = f"{BASE}/hooks"

_GITHUB = ("hmac-sha256", "X-Hub-Signature-256", "sha256=")
_GITLAB = ("token", "X-Gitlab-Token", "")
_STANDING = (
    "These are standing instructions for each delivery of the webhook {name}. "
    "None has come yet, so for now only acknowledge them, in a line.\n\n{instructions}"
)


def signing(
    github: bool, gitlab: bool, scheme: str | None, header: str | None, prefix: str | None
) -> Json:
    if github + gitlab + ((scheme, header, prefix) != (None, None, None)) > 1:
        raise click.UsageError(
            "--github and --gitlab each set the scheme, the header and the prefix. "
            "Give one of them, or those."
        )
    if github or gitlab:
        scheme, header, prefix = _GITHUB if github else _GITLAB
    return given(signature_scheme=scheme, signature_header=header, signature_prefix=prefix)


@frozen
class Secret:
    """Where the user's own comes from, if they have one."""

    is_on_stdin: bool
    variable: str | None

    def __attrs_post_init__(self) -> None:
        if self.is_on_stdin and self.variable is not None:
            raise click.UsageError("Give --secret-stdin or --secret-env, and not both.")

    def read(self, screen: Screen) -> Json:
        if self.variable is not None:
            return {"secret": asking.from_variable(self.variable)}
        return {"secret": asking.ask_secret(screen, "The secret")} if self.is_on_stdin else {}


@frozen
class _Configuration:
    id: str
    name: str
    session_id: str
    enabled: bool
    signature_header: str
    signature_prefix: str
    signature_scheme: str = "hmac-sha256"


@frozen
class _Hook:
    configuration_resource: Valued
    delivery_url: str
    pending_count: int
    deferral_reason: Reason | None

    @property
    def configuration(self) -> _Configuration:
        return decode(self.configuration_resource.value, _Configuration)

    def as_json(self) -> Json:
        return self.configuration_resource.value | {
            "delivery_url": self.delivery_url,
            "pending_count": self.pending_count,
            "deferral_reason": self.deferral_reason and asdict(self.deferral_reason),
        }

    def lines(self, secret: str | None = None) -> list[str]:
        hook = self.configuration
        proof = "the secret" if hook.signature_scheme == "token" else "HMAC-SHA256 of the body"
        facts = {
            "id": hook.id,
            "session": hook.session_id,
            "url": self.delivery_url,
            "signed": f"{hook.signature_header}: {hook.signature_prefix}<{proof}>",
            "secret": secret,
            "waiting": self.pending_count,
            "held up": self.deferral_reason and self.deferral_reason.detail,
        }
        title = hook.name if hook.enabled else f"{hook.name} (disabled)"
        return [title, *(f"  {label:<9}{fact}" for label, fact in facts.items() if fact)]


def resolve(client: Client, typed: str) -> str:
    """A name wins over a prefix, since `cd` or `db` could be either."""
    if is_whole_id(prefix := typed.lower()):
        return prefix
    hooks = [decode(row, _Hook).configuration for row in listing(client.link.send, HOOKS)]
    found = [hook for hook in hooks if hook.name == typed] or [
        hook for hook in hooks if prefix and hook.id.startswith(prefix)
    ]
    labels = {hook.id: f"{hook.name} of {hook.session_id}" for hook in found}
    return the_one(labels, "hook", typed, "creche hook list")


class Hooks:
    def __init__(self, client: Client, screen: Screen) -> None:
        self._client, self._link, self._screen = client, client.link, screen

    def show(self, prefix: str | None, as_json: bool) -> None:
        session_id = None if prefix is None else self._client.resolve_session(prefix)
        rows = listing(self._link.send, HOOKS, session_id=session_id)
        hooks = [decode(row, _Hook) for row in rows]
        if as_json:
            self._screen.json({"hooks": [hook.as_json() for hook in hooks]})
            return
        for hook in hooks:
            self._screen.report(*hook.lines())
        if not hooks:
            self._screen.note("There are no hooks. `creche hook add` makes one.")

    def add(
        self, target: Target, fields: Json, secret: Secret, instructions: str | None, as_json: bool
    ) -> None:
        screen, name, own = self._screen, fields["name"], secret.read(self._screen)
        with target.opened(self._client, screen) as session_id:
            request = Request("POST", HOOKS, body=fields | own | {"session_id": session_id})
            advice = f"If `creche hook list -s {session_id}` has it, rotate its secret."
            change = post(self._link, request, advice)
        hook = self._reveal(change, bool(own), as_json)
        if urlsplit(hook.delivery_url).hostname in ("127.0.0.1", "::1"):
            screen.note(
                "Only this machine can reach that URL. For others, proxy that path alone, "
                "and run `creche serve --port PORT --public-host HOST`."
            )
        later = f'creche run -s {session_id} "When the webhook {name} fires, ..."'
        if instructions and instructions.strip():
            text = _STANDING.format(name=name, instructions=instructions)
            try:
                self._client.send_input(session_id, new_id(), {"kind": "message", "text": text})
            except ClientError as error:
                raise ClientError(f"{error}\nTo send the instructions again:\n  {later}") from None
            screen.note("Sent the session its instructions.")
        elif target.session is None:
            screen.warn(f"The agent has no instructions, and obeys no payload. Tell it:\n  {later}")

    def edit(self, typed: str, patch: Json) -> None:
        self._configuration(hook_id := resolve(self._client, typed)).edit(lambda _: patch)
        self._screen.report(*self._read(hook_id).lines())

    def rotate(self, typed: str, secret: Secret, as_json: bool) -> None:
        hook_id, own = resolve(self._client, typed), secret.read(self._screen)
        headers = {"If-Match": self._configuration(hook_id).read()[1]}
        request = Request("POST", below(HOOKS, hook_id, "secret"), {}, own, headers)
        change = post(self._link, request, "The old secret may be void, so rotate it again.")
        self._reveal(change, bool(own), as_json)

    def remove(self, typed: str) -> None:
        hook = decode(self._configuration(resolve(self._client, typed)).delete(), _Configuration)
        self._screen.report(f"Removed {hook.name!r}. Its session, {hook.session_id}, stays.")

    def allow_agent(self, prefix: str, is_allowed: bool) -> None:
        session_id = self._client.resolve_session(prefix)
        permission = Resource(self._link, below(BASE, "permissions", session_id))
        permission.edit(lambda _: {"agent_manage": is_allowed})
        may = "may" if is_allowed else "may not"
        self._screen.report(f"The agent of {session_id} {may} make and change its hooks.")

    def _configuration(self, hook_id: str) -> Resource:
        return Resource(self._link, below(HOOKS, hook_id), {"view": "configuration"})

    def _read(self, hook_id: str) -> _Hook:
        return self._link.ask(Request("GET", below(HOOKS, hook_id)), _Hook)

    def _reveal(self, change: Change, is_own: bool, as_json: bool) -> _Hook:
        """The user's own secret is not said back."""
        hook = self._read(decode(change.resource.value, _Configuration).id)
        secret = None if is_own else change.secret
        if as_json:
            self._screen.json(hook.as_json() | {"secret": secret})
        else:
            self._screen.report(*hook.lines(secret))
        if secret:
            self._screen.note("The secret is shown only now. `creche hook rotate` makes another.")
        return hook
