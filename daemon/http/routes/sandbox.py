"""/sessions/{id}/sandbox and /sandbox/homes"""

from daemon.http.call import Call, Daemon, Reply, paging
from owners.common import pages
from owners.common.identity import timestamp
from owners.common.shapes import Json
from owners.common.text import mend
from owners.workspace import folders
from owners.workspace.sandbox import hints
from owners.workspace.sandbox.homes import Folder


async def get_sandbox(daemon: Daemon, call: Call) -> Reply:
    return Reply(await daemon.sessions.sandbox(call["session_id"]))


async def list_encounters(daemon: Daemon, call: Call) -> Reply:
    (tokens, before), limit = paging(daemon, call, "encounters", None), call["limit"]
    found = await daemon.reader.encounters(call["session_id"], before, limit + 1)
    return Reply(pages.page(found, limit, hints.view, lambda last: tokens.issue(last.id)))


async def forward_port(daemon: Daemon, call: Call) -> Reply:
    local_port = await daemon.sessions.forward(call["session_id"], call["port"])
    return Reply({"port": call["port"], "local_port": local_port})


async def end_forward(daemon: Daemon, call: Call) -> Reply:
    await daemon.sessions.end_forward(call["session_id"], call["port"])
    return Reply({"port": call["port"], "local_port": None})


def _home(folder: Folder) -> Json:
    return {
        "id": folder.path.name,
        "project": mend(folder.owner),
        "path": mend(str(folder.path / "home")),
        "bytes": folder.size,
        "used_at": timestamp(folders.date_ms(folder.used_at)),
    }


async def list_homes(daemon: Daemon, call: Call) -> Reply:
    (tokens, after), limit = paging(daemon, call, "homes", ""), call["limit"]
    found = await daemon.workspaces.list_homes(after)
    return Reply(pages.page(found, limit, _home, lambda last: tokens.issue(last.path.name)))


async def clear_home(daemon: Daemon, call: Call) -> Reply:
    await daemon.workspaces.clear_home(call["home_id"])
    return Reply({"id": call["home_id"]})
