"""/auth"""

from daemon.http.call import Call, Daemon, Handler, Reply
from owners.common.shapes import Json
from owners.oauth import accounts, views
from owners.settings.handle import AmendCredentials, ReadSettings

_DONE = Reply(None, 204)


def _reply(login: Json, status: int = 200, **headers: str) -> Reply:
    return Reply(login, status, {"ETag": views.etag(login), **headers})


async def get_auth(daemon: Daemon, call: Call) -> Reply:
    return Reply(views.auth(await daemon.settings.mailbox.ask(ReadSettings())))


async def create_login(daemon: Daemon, call: Call) -> Reply:
    login, is_new = await daemon.oauth.begin(call["login_id"], call.body)
    return _reply(login, 201, Location=f"/auth/logins/{login['id']}") if is_new else _reply(login)


async def get_login(daemon: Daemon, call: Call) -> Reply:
    return _reply(await daemon.oauth.read(call["login_id"]))


async def answer_login(daemon: Daemon, call: Call) -> Reply:
    response = call.body["response"]
    return _reply(await daemon.oauth.paste(call["login_id"], call["If-Match"], response))


async def cancel_login(daemon: Daemon, call: Call) -> Reply:
    await daemon.oauth.cancel(call["login_id"])
    return _DONE


async def delete_account(daemon: Daemon, call: Call) -> Reply:
    removal = AmendCredentials(lambda settings: accounts.remove(settings, call["account_id"]))
    await daemon.settings.mailbox.ask(removal)
    return _DONE


HANDLERS: dict[str, Handler] = {
    "getAuth": get_auth,
    "createLogin": create_login,
    "getLogin": get_login,
    "answerLogin": answer_login,
    "cancelLogin": cancel_login,
    "deleteAccount": delete_account,
}
