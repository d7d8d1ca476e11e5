"""/settings"""

from daemon.http.call import Call, Daemon, Handler, Reply
from owners.session import views
from owners.settings.groups import GROUPS, Snapshot
from owners.settings.handle import PatchSettings, ReadSettings


def _validator(settings: Snapshot, group: str) -> dict[str, str]:
    return {"url": f"/settings?group={group}", "etag": f'"{settings.revision(group)}"'}


async def get_settings(daemon: Daemon, call: Call) -> Reply:
    settings = await daemon.settings.mailbox.ask(ReadSettings())
    if group := call["group"]:
        return Reply(settings.public(group), headers={"ETag": _validator(settings, group)["etag"]})
    resources = {group: _validator(settings, group) for group in GROUPS}
    return Reply(
        {group: settings.public(group) for group in GROUPS} | {"group_resources": resources}
    )


async def patch_settings(daemon: Daemon, call: Call) -> Reply:
    group = call["group"]
    patch = PatchSettings(group, call.body, revision=call["If-Match"].strip('"'))
    saved = await daemon.family.change_settings(patch)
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


HANDLERS: dict[str, Handler] = {"getSettings": get_settings, "patchSettings": patch_settings}
