"""`creche doctor`"""

import json
import os
import re
import sqlite3
from contextlib import closing
from functools import partial

import pytest
import trio

from tests.support.skills import put


async def examined(creche, *options, **variables):
    doctor = await creche("doctor", "--json", *options, **variables)
    report = json.loads(doctor.out)
    assert doctor.status == (0 if report["ok"] else 1) and "sk-secret" not in doctor.out
    return {c["name"]: f"{c['state']}: {c['detail']} {c['remedy']}" for c in report["checks"]}


@pytest.mark.slow
async def test_the_doctor_passes_a_sound_home_and_asks_the_provider(creche, api, model):
    await api.use_model(model.url, api_key="sk-secret")
    found = await examined(creche)
    for name in ("sqlite", "home", "database", "daemon", "settings", "provider"):
        assert found[name].startswith("ok"), found[name]
    await api.use_model(model.url, model="mistyped")
    assert re.match("warning.*-m MODEL", (await examined(creche))["provider"])


@pytest.mark.slow
async def test_before_the_first_task_a_key_in_the_environment_will_do(creche):
    assert (await examined(creche))["provider"].startswith("failed")
    found = await examined(creche, ANTHROPIC_API_KEY="sk-secret")
    assert re.match("skipped.*ANTHROPIC_ variables", found["provider"])


async def test_the_doctor_names_each_fault_with_its_way_out(creche, daemon, api, home, nursery):
    async def refuse(stream):
        asked.append(await stream.receive_some())
        await stream.send_all(b"HTTP/1.1 401 sk-secret\r\nContent-Length: 0\r\n\r\n")

    asked = []
    (listener,) = await nursery.start(partial(trio.serve_tcp, refuse, 0, host="127.0.0.1"))
    await api.use_model(f"http://127.0.0.1:{listener.socket.getsockname()[1]}", api_key="sk-secret")
    await daemon.stop()
    saved = creche.saved("settings.json") | {"policy": {"sandbox": "required"}}
    saved["mcp"] = {"definitions": {"m": {"transport": "stdio", "command": "no-such-program"}}}
    (home / "settings.json").write_text(json.dumps(saved))
    (home / "creds.json").chmod(0o644)
    with closing(sqlite3.connect(home / "creche.db")) as db, db:
        db.execute("UPDATE migrations SET version = 99")
    found = await examined(creche, CRECHE_BWRAP="no-such-program")
    assert re.match(r"failed.*chmod go-rwx \S+creds.json$", found["home"])
    assert re.match("failed.*Upgrade creche", found["database"])
    assert re.match("failed.*requires a sandbox", found["sandbox"])
    assert re.match("warning.*not installed.*mcp remove m", found["mcp"])
    assert re.match("failed.*401.*--key-stdin", found["provider"])
    assert (await examined(creche, "--offline"))["provider"].startswith("skipped")
    assert len(asked) == 1 and not creche.home.is_locked()

    (home / "settings.json").write_text("{")
    os.truncate(home / "creche.db", 8192)
    found = await examined(creche)
    assert re.match("failed.*Correct it", found["settings"])
    assert re.match("failed.*creche repair", found["database"])


async def test_the_doctor_lists_what_carries_over_from_other_agents(creche, workspace, user_home):
    settings = {"permissions": {"deny": ["Read(.env)"]}, "statusLine": {"command": "status.sh"}}
    put(workspace / ".claude/settings.json", json.dumps(settings))
    put(workspace / "AGENTS.md", "Use tabs.")
    put(workspace / "CLAUDE.md", "Use spaces.")
    put(workspace / ".claude/commands/ship.md", "Ship it.")
    put(workspace / "opencode.json", "{")
    put(user_home / ".codex/config.toml", '[mcp_servers.docs]\nurl = "http://h/?key=sk-secret"')
    doctor = await creche("doctor", "--offline", "--json", XDG_CONFIG_HOME="", CODEX_HOME="")
    found = {check["name"]: check["items"] for check in json.loads(doctor.out)["checks"]}
    assert found["in-use"] == ["AGENTS.md", "commands: /ship"]
    assert found["import"] == ["docs: creche mcp import ~/.codex/config.toml"]
    assert found["ignored"][0] == ".claude/settings.json: deny rules"
    shadowed, broken = found["left-out"]
    assert "in place of CLAUDE.md" in shadowed and "opencode.json is not JSON" in broken
    assert "sk-secret" not in doctor.out
