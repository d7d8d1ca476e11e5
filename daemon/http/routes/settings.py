"""/settings and /auth"""

from daemon.http.call import Call, Daemon, Reply
from owners.common.shapes import Json
from owners.oauth.views import etag
from owners.session import views
from owners.settings.groups import GROUPS, Snapshot
from owners.settings.handle import PatchSettings


def _validator(settings: Snapshot, group: str) -> dict[str, str]:
    return {"url": f"/settings?group={group}", "etag": f'"{settings.revision(group)}"'}


async def get_settings(daemon: Daemon, call: Call) -> Reply:
    settings = await daemon.settings.read()
    if group := call["group"]:
        return Reply(settings.public(group), headers={"ETag": _validator(settings, group)["etag"]})
    resources = {group: _validator(settings, group) for group in GROUPS}
    return Reply(
        {group: settings.public(group) for group in GROUPS} | {"group_resources": resources}
    )


async def patch_settings(daemon: Daemon, call: Call) -> Reply:
    group = call["group"]
    patch = PatchSettings(group, call.body, revision=call["If-Match"].strip('"'))
    saved = await daemon.runtime.change_settings(patch)
    settings = saved.settings
    validator = _validator(settings, group)
    application = {
        "desired_revision": settings.revision(group),
        "active_service_revision": saved.active_revision,
        "composition_changed": saved.composition_changed,
        "validation": saved.validation,
        "warnings": [views.reason(warning) for warning in saved.warnings],
    }
    resource = {**validator, "value": settings.public(group)}
    change = {"group": group, "resource": resource, "application": application}
    return Reply(change, headers={"ETag": validator["etag"]})


_DONE = Reply(None, 204)


def _reply(login: Json, status: int = 200, **headers: str) -> Reply:
    return Reply(login, status, {"ETag": etag(login), **headers})


async def get_auth(daemon: Daemon, call: Call) -> Reply:
    return Reply(await daemon.oauth.overview())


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
    await daemon.oauth.remove_account(call["account_id"])
    return _DONE
