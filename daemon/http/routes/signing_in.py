"""/server/token, /web/tickets and /web/credentials"""

from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.guards import bearer
from owners.common.identity import timestamp
from owners.common.refusal import Refusal


def _require_the_token(daemon: Daemon, call: Call) -> None:
    """Or a browser could renew its own credential for ever."""
    if daemon.keyring.holder_of(bearer(call.head)) != "token":
        raise Refusal(403, "token_required", "A browser cannot do this. Use the `creche` command.")


async def rotate_token(daemon: Daemon, call: Call) -> Reply:
    _require_the_token(daemon, call)
    await daemon.keyring.rotate()
    return Reply(None, 204)


async def create_ticket(daemon: Daemon, call: Call) -> Reply:
    _require_the_token(daemon, call)
    ticket, expires_at = daemon.keyring.issue_ticket(same_user=call["same_user"])
    return Reply({"ticket": ticket, "expires_at": timestamp(expires_at)}, 201)


async def create_credential(daemon: Daemon, call: Call) -> Reply:
    credential, expires_at = daemon.keyring.redeem(bearer(call.head))
    return Reply({"credential": credential, "expires_at": timestamp(expires_at)}, 201)


HANDLERS: dict[str, Handler] = {
    "rotateToken": rotate_token,
    "createTicket": create_ticket,
    "createCredential": create_credential,
}
