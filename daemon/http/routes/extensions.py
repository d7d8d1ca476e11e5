"""/extensions: translating between HTTP and the extensions' own handlers."""

from functools import partial

from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.tokens import Tokens
from owners.family import extensions
from owners.family.extensions import Request


async def _perform(name: str, handle: extensions.Handler, daemon: Daemon, call: Call) -> Reply:
    tokens, token = (
        Tokens(daemon, name, {**call.parameters, "next": None}),
        call.parameters.get("next"),
    )
    after = tokens.redeem(token) if token else None
    headers = call.head if call.is_anonymous else {}
    origin = f"{'https' if call.head.get('x-forwarded-proto') == 'https' else 'http'}://"
    origin += call.head["host"].lower()
    request = Request(
        call.parameters, call.body, after, tokens.issue, origin, call.raw_body, headers
    )
    response = await handle(request, "stranger" if call.is_anonymous else "human")
    given = {"ETag": response.etag, "Location": response.location}
    return Reply(response.body, response.status, {k: v for k, v in given.items() if v})


def handlers(daemon: Daemon) -> dict[str, Handler]:
    return {
        name: partial(_perform, name, handle)
        for extension in daemon.family.hosting.extensions.values()
        for name, handle in extension.handlers().items()
    }
