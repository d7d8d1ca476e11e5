"""Having an agent change files, and asking the daemon about that."""

import os
import stat

from tests.support.api import new_id

GIT = "git -c user.name=A -c user.email=a@example.com"


async def work(session, model, *calls):
    """One turn. A string is a shell command. Returns what the model is told of each call."""
    calls = [("shell", {"command": c}) if isinstance(c, str) else c for c in calls]
    input_id = await session.send(mark := f"go {new_id()}")
    await (await model.asked(saying=mark)).call(*calls)
    await (request := await model.asked(saying=mark)).answer("Done.")
    await session.settled(input_id)
    return request.said("tool")[-len(calls) :]


def write(path, content):
    return "write", {"path": path, "content": content}


async def changes(session, **query):
    return await session.api.get(f"{session.path}/changes", **query)


async def changed(session, **query):
    return {file["path"]: file["status"] for file in (await changes(session, **query))["files"]}


async def patch(session, **query):
    response = await session.api.request("GET", f"{session.path}/changes/patch", **query)
    assert response.status == 200, response.body
    return response.body


async def attempt(session, kind, restore_id=None, **body):
    path = f"{session.path}/{kind}/{restore_id or new_id()}"
    return await session.api.request("PUT", path, body or None)


async def restore(session, kind="undo", **body):
    response = await attempt(session, kind, **body)
    assert response.status == 200, response.body
    return response.json


async def refusal(session, kind="undo", **body):
    response = await attempt(session, kind, **body)
    assert response.status == 409, response.body
    return f"{response.json['code']}: {response.json['detail']}"


def state(folder):
    """All that is in it but its repository: each path's mode, and its content or target."""
    found = {}
    for path in folder.rglob("*"):
        if (name := path.relative_to(folder)).parts[0] != ".git":
            mode = path.lstat().st_mode
            read = {stat.S_IFLNK: os.readlink, stat.S_IFREG: type(path).read_bytes}
            found[str(name)] = mode, read.get(stat.S_IFMT(mode), lambda _: None)(path)
    return found
