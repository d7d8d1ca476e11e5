"""Has the first release write `format-1/`: a home with something in every table and file.

Run it with the checkout's development environment. It takes the daemon, and the helpers that drive
it, from that release's commit. The release's own answers just before it was killed go in
`seen.json`. Every secret is invented.

The fixture is a record of what users have on their disks, so never make it again to pass a test.
"""

import base64
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import homes
import trio
from PIL import Image

RELEASE = "6825329"
HERE = Path(__file__).resolve().parent
DAY_MS = 24 * 3600 * 1000

SCRATCH = tempfile.TemporaryDirectory()
ROOT = homes.padded_root(Path(SCRATCH.name).resolve())
CODE, HOME, WORK, ELSEWHERE = (ROOT / name for name in ("code", "home", "work", "elsewhere"))
for folder in (CODE, HOME, WORK, ELSEWHERE):
    folder.mkdir()
archive = subprocess.run(["git", "archive", RELEASE], cwd=HERE.parents[1], capture_output=True)
subprocess.run(["tar", "-x", "-C", CODE], input=archive.stdout, check=True)
sys.path.insert(0, str(CODE))
os.environ.update(HOME=str(ROOT), XDG_CACHE_HOME=str(ROOT / ".cache"))

from daemon.cli.chat.history import PrivateHistory  # noqa: E402
from daemon.client.service import Service, Systemd  # noqa: E402
from daemon.home import Home  # noqa: E402
from daemon.listening import Listening  # noqa: E402
from tests.support.api import new_id  # noqa: E402
from tests.support.daemons import Embedded, Spawned  # noqa: E402
from tests.support.hooks import create_hook, set_agent_manage  # noqa: E402
from tests.support.http import LOST  # noqa: E402
from tests.support.issuer import Issuer, Login, account_of  # noqa: E402
from tests.support.model import Model, obliging  # noqa: E402
from tests.support.policy import answer, awaited, set_policy  # noqa: E402

ids = {}
"""By name, for the test."""


async def script(request):
    request.reply_headers = {
        "x-ratelimit-limit-requests": "100",
        "x-ratelimit-remaining-requests": "75",
    }
    last = str(request.messages[-1]["content"])
    if last == "Hit the limit.":
        await request.refuse(429, "Usage limit reached.", {"retry-after": "3600"})
    elif last == "Talk for ever.":
        await request.text("a" * 300_000)
    else:
        if last == "Think first.":
            await request.think("Let me think.")
        await obliging(request)


def attachments(colour):
    Image.new("RGB", (16, 16), colour).save(png := io.BytesIO(), "PNG")
    image = {"mime_type": "image/png", "data": base64.b64encode(png.getvalue()).decode()}
    return {"images": [image], "pastes": [f"A {colour} paste: " + "p" * 40_000]}


async def accepted(request):
    response = await request
    assert response.status < 300, response.body
    return response


async def say(session, text, **more):
    await accepted(session.put(input_id := new_id(), text, **more))
    assert (await session.settled(input_id))["turn"]["state"] == "completed"
    return input_id


async def call(session, tool, **arguments):
    await say(session, f"@{tool} {json.dumps(arguments)}")


async def create(api, name, **more):
    ids[name] = (session := await api.create(WORK, name=name, **more)).id
    return session


async def long_ago(daemon, model):
    """Its receipts are swept away at the next start."""
    daemon.clock.offset_ms = -8 * DAY_MS
    api = await daemon.start()
    await api.use_model(model.url, api_key="invented-provider-key", image_edge=8)
    session = api.created(await api.put_session(new_id(daemon.clock()), WORK, name="old"))
    ids["old"], ids["forgotten input"] = session.id, new_id(daemon.clock())
    await accepted(session.put(ids["forgotten input"], "Long ago."))
    await session.settled(ids["forgotten input"])
    daemon.clock.offset_ms = 0
    return await daemon.restart()


async def configure(api, model, issuer):
    account = await account_of(api, issuer)
    profiles = {
        "account": {"extension": "openai", "protocol": "responses", "account_id": account},
        "claude": {"extension": "anthropic", "api_key": "invented-second-key", "effort": "high"},
    }
    profiles = {k: v | {"endpoint": model.url, "model": "scripted"} for k, v in profiles.items()}
    await accepted(api.patch_settings("providers", {"profiles": profiles}))
    shutil.copy(CODE / "tests/support/mcp_stdio.py", ROOT / "server.py")
    (ROOT / "server.json").write_text("{}")
    local = {
        "transport": "stdio",
        "command": sys.executable,
        "arguments": [str(ROOT / "server.py"), str(ROOT / "server.json")],
        "enabled_tools": ["say", "about"],
        "secrets": {"environment": {"TOKEN": "invented-mcp-variable"}},
    }
    remote = {
        "transport": "http",
        "url": "http://127.0.0.1:9/mcp",
        "enabled": False,
        "secrets": {"bearer_token": "invented-mcp-token"},
    }
    await accepted(api.patch_settings("mcp", {"definitions": {"local": local, "remote": remote}}))
    await accepted(api.patch_settings("ui", {"thinking": False}))
    await accepted(api.patch_settings("models", {"raised_caps": {"example.com/big": True}}))
    await set_policy(api, approvals={"deny": ["shell(rm *)"]}, budget={"steps": 1000})
    settings = json.loads((HOME / "settings.json").read_text())
    (HOME / "settings.json").write_text(json.dumps(settings | {"my_editor": {"theme": "dark"}}))


async def converse(api):
    chat = await create(api, "chat")
    variables = {"variables": {"PATH": "/usr/bin:/bin", "COLOUR": "green"}}
    await accepted(api.request("PUT", f"{chat.path}/environment", variables))
    ids["first input"] = await say(chat, "Look: [Paste #1]", **attachments("red"))
    await say(chat, "Think first.")
    await call(chat, "write", path="notes.txt", content="A zebra, with é and 猫.\n")
    await call(chat, "python", code="print('o' * 40000)")
    await call(chat, "mcp__local__say", words="hello")
    ids["fork"] = (await chat.fork("c2", name="fork")).id
    await accepted(chat.compact())
    await say(chat, "After the summary.")
    await accepted(chat.patch({"preferences": {"pinned": True}}))
    ids["visit"] = new_id()
    await accepted(api.request("PUT", f"{chat.path}/visits/{ids['visit']}", {}))

    await say(await create(api, "claude", provider_profile="claude"), "Think first.")
    await say(await create(api, "account", provider_profile="account"), "Think first.")
    moved = await create(api, "moved")
    await accepted(moved.move(ELSEWHERE))
    await say(moved, "Where am I?")
    await accepted(moved.patch({"preferences": {"archived": True}}))
    await accepted((await create(api, "deleted")).delete())
    ids["rejected"] = new_id()
    assert (await api.put_session(ids["rejected"], ROOT / "missing")).status == 409

    parent = await create(api, "parent")
    for name in ("finished", "closed"):
        ids[name] = (child := await parent.spawn(name)).id
        await child.until(lambda read: not read["outstanding"])
        await parent.until(lambda read: not read["outstanding"])
    await call(parent, "close_agent", name="closed")
    return chat, parent


async def automate(api, chat):
    items = f"/extensions/work/items?workspace={WORK}"
    item = {"title": "Ship it", "notes": "By Friday.", "session_id": chat.id}
    first = (await accepted(api.request("POST", items, item))).json["resource"]["value"]
    await accepted(api.request("POST", items, {"title": "Test it", "parent_id": first["id"]}))
    for job in (
        {"kind": "once", "prompt": "Water the plants."},
        {"kind": "recurring", "prompt": "Check the build.", "every_seconds": 86400},
    ):
        job |= {"session_id": chat.id, "delay_seconds": 1800}
        await accepted(api.request("POST", "/extensions/schedule/jobs", job))


async def leave_work_under_way(api, parent, issuer):
    asking = await create(api, "asking")
    await set_policy(asking, approvals={"mode": "ask"}, budget={"tokens": 10**6})
    denied = await asking.send('@shell {"command": "echo no >> ran"}')
    await answer(api, await awaited(asking), "deny", note="Not that.")
    await asking.settled(denied)
    ids["asking input"] = await asking.send('@shell {"command": "echo approved >> ran"}')
    ids["approval"] = (await awaited(asking))["id"]

    paused = await create(api, "paused")
    hook = await create_hook(paused, secret="invented-hook-secret")
    ids["hook"], ids["delivery"] = hook.id, await hook.deliver("first payload", "event-1")
    await paused.until(lambda read: read["preview"]["transcript_count"] and not read["outstanding"])
    await set_agent_manage(paused, True)
    ids["paused input"] = await paused.send("Hit the limit.")
    await paused.until(lambda read: read["status"]["blocking_reason"])
    ids["waiting delivery"] = await hook.deliver("second payload", "event-2")
    ids["cancelled input"] = await paused.send("Never mind.")
    await paused.cancel(ids["cancelled input"])
    ids["waiting input"] = new_id()
    await accepted(paused.put(ids["waiting input"], "And [Paste #1]", **attachments("blue")))

    cut = await create(api, "cut")
    await call(cut, "shell", command="echo started; sleep 600", background=True)
    ids["cut input"] = await cut.send('@shell {"command": "echo cut >> ran; sleep 600"}')
    while not (WORK / "ran").exists():
        await cut.read()
    ids["queued input"] = await cut.send("After the cut.")

    ids["talking"] = (talking := await parent.spawn("talking", task="Talk for ever.")).id
    await talking.until(lambda read: any((HOME / "spool").glob("*")))
    await (login := Login(api, issuer.values, "manual")).begin()
    ids["login"] = login.id


async def look(api):
    rows = (await api.get("/sessions", scope="all"))["items"]
    paths = [
        "/auth",
        "/policy",
        "/approvals?state=all",
        "/extensions/webhooks/hooks",
        f"/extensions/webhooks/deliveries/{ids['delivery']}",
        f"/extensions/webhooks/permissions/{ids['paused']}",
        f"/extensions/schedule/jobs?session_id={ids['chat']}",
        f"/extensions/work/items?workspace={WORK}",
        "/search?query=zebra",
        *(f"/settings?group={group}" for group in ("mcp", "models", "ui")),
        f"/sessions/{ids['asking']}/policy",
        f"/sessions/{ids['chat']}/context?view=requests",
        f"/sessions/{ids['chat']}/inputs/{ids['first input']}",
        *(
            f"/sessions/{ids['paused']}/inputs/{ids[f'{x} input']}"
            for x in ("cancelled", "waiting")
        ),
        *(f"/sessions/{row['id']}?view=configuration" for row in rows),
        *(f"/sessions/{row['id']}/history?limit=200" for row in rows),
    ]
    return {path: await api.get(path) for path in paths}


async def main(last):
    (HOME / "daemon.key").write_text("an invented key, for tests alone")
    async with trio.open_nursery() as nursery:
        model, issuer = [await nursery.start(each.serve) for each in (Model(script), Issuer())]
        model.listed_prices = {"prompt": "0.000001", "completion": "0.000002"}
        earlier = Embedded(nursery, HOME)
        await configure(await long_ago(earlier, model), model, issuer)
        await earlier.stop()
        api = await last.start(CRECHE_CRASH_AT="settings.replace.after")
        chat, parent = await converse(api)
        await automate(api, chat)
        await leave_work_under_way(api, parent, issuer)
        seen = {"at_ms": earlier.clock(), "ids": ids, "answers": await look(api)}
        with suppress(*LOST):  # SIGKILL comes between this save's two files
            await api.use_model(model.url, api_key="invented-newer-key", effort="low")
        assert await last.wait() == -9 and not model.faults
        nursery.cancel_scope.cancel()

    PrivateHistory(HOME / "chat-history.jsonl", print).remember("Typed in the chat.")
    service = Service(Systemd(ROOT / "creche.service"), Listening(port=7420))
    (HOME / "service.json").write_bytes(service.record(Home(HOME)))
    with closing(sqlite3.connect(f"file:{HOME}/creche.db?mode=ro", uri=True)) as db:
        for table in homes.tables(db):
            assert db.execute(f"SELECT 1 FROM {table}").fetchone(), f"{table} is empty"

    places = {"root": ROOT, "python": sys.executable, "model": model.url, "issuer": issuer.url}
    shutil.rmtree(fixture := HERE / "format-1", ignore_errors=True)
    homes.save(HOME, fixture / "home", places)
    text = json.dumps(seen, indent=1, ensure_ascii=False) + "\n"
    (fixture / "seen.json").write_text(homes.generalised(text, places))


with SCRATCH:
    try:
        trio.run(main, spawned := Spawned(HOME))
    finally:
        trio.run(spawned.kill)
