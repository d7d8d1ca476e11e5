"""`creche backup`, `logs`, `doctor` and `token`."""

import json
import os
import re
import shutil
import sqlite3
import tarfile
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import pytest
import trio

from daemon.cli.commands.daemon import logs
from daemon.cli.commands.upkeep import backup
from daemon.client import link
from daemon.client.errors import Refused
from daemon.client.link import Request
from daemon.home import Home
from owners.settings.files import RECORD, SettingsFiles
from store.database import StorageError
from tests.support.api import Api, Session, new_id
from tests.support.model import obliging

PASTE = "a pasted line\n" * 200


def documents(name):
    profile = {"extension": "openai", "model": "m"}
    return {
        "settings.json": {"providers": {"profiles": {name: profile}}},
        "creds.json": {"providers": {name: {"api_key": f"key-of-{name}"}}},
    }


async def test_a_backup_of_a_busy_daemon_restores_to_a_home_that_works(
    creche, daemon, api, session, model, home, elsewhere
):
    await api.use_model(model.url, api_key="sk-in-the-backup")
    reply = await session.put(new_id(), "Read [Paste #1, 200 lines]", pastes=[PASTE])
    assert reply.status == 202, reply.body
    await model.asked()
    waiting = await session.send("still waiting")
    key, old = (home / "daemon.key").read_bytes(), api.record

    made = await creche("backup", str(elsewhere))
    (archive,) = elsewhere.iterdir()
    assert made.out == f"{archive}\n" and archive.stat().st_mode & 0o777 == 0o600
    with tarfile.open(archive) as tar:
        assert all(member.mode & 0o077 == 0 for member in tar)
        assert old["token"].encode() not in tar.extractfile("daemon.json").read()
    await daemon.stop()
    shutil.rmtree(home)
    await trio.run_process(["sh", "-c", re.search("mkdir .*", made.err)[0]])

    model.script = obliging
    restored = Session(await daemon.start(), session.id)
    assert (await restored.settled(waiting))["turn"]["state"] == "completed"
    request = model.requests[-1]
    assert request.headers["authorization"] == "Bearer sk-in-the-backup"
    assert await trio.Path(re.search(r"/\S+\.md", request.said("user")[0])[0]).read_text() == PASTE
    assert (home / "daemon.key").read_bytes() == key and restored.api.record["url"] == old["url"]
    assert len((await restored.api.get("/search", query="still waiting"))["items"]) == 2


async def test_a_backup_replaces_nothing_and_leaves_nothing_when_it_fails(
    creche, daemon, home, elsewhere
):
    target = elsewhere / "b.tar.gz"
    assert "nothing to back up" in (await creche("backup", str(target))).err
    await daemon.start()
    await daemon.stop()
    assert (await creche.json("backup", str(target)))["bytes"] == target.stat().st_size
    assert "exists" in (await creche("backup", str(target))).err
    assert "would be lost" in (await creche("backup", str(home))).err
    (home / "creche.db").write_bytes(b"not a database" * 100)
    assert (await creche("backup", str(elsewhere))).status == 1
    assert list(elsewhere.iterdir()) == [target] and not creche.home.is_locked()


@pytest.mark.parametrize("before_opening", ["settings.json", "creds.json", RECORD])
@pytest.mark.parametrize("renames", [1, 2, 3, None])
def test_a_save_during_a_backup_never_parts_a_profile_from_its_key(
    workspace, elsewhere, monkeypatch, before_opening, renames
):
    """The save gets as far as that many renames, or with None to its end."""
    (files := SettingsFiles(workspace)).save(documents("old"))
    real_open, real_replace, done = Path.open, Path.replace, []

    def replace(path, target):
        done.append(real_replace(path, target))
        if len(done) == renames:
            raise InterruptedError

    def open_after_a_save(path, *arguments, **options):
        if path.name == before_opening and not done:
            with (
                monkeypatch.context() as patch,
                suppress(StorageError),
            ):
                patch.setattr(Path, "replace", replace)
                files.save(documents("new"))
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_after_a_save)
    for name, data in backup.read_settings(workspace).items():
        (elsewhere / name).touch(0o600)
        (elsewhere / name).write_bytes(data)
    assert done and SettingsFiles(elsewhere).load() == documents("new")


async def test_logs_are_whole_records_from_old_files_too_and_inert(creche, home):
    home.mkdir()
    head = "2026-01-02 03:04:05,678 "
    (home / "daemon.log.1").write_text(f"{head}INFO a: first\n{head}ERROR a.b: bad\n  trace\n")
    (home / "daemon.log").write_text(f"{head}INFO a: \x1b[2Jlast\n")
    shown = await creche("logs", "-n", "2")
    assert shown.out == f"{head}ERROR a.b: bad\n  trace\n{head}INFO a: last\n"
    record = json.loads((await creche("logs", "--json")).out.splitlines()[1])
    assert record == {
        "time": head[:-1],
        "level": "ERROR",
        "source": "a.b",
        "message": "bad\n  trace",
    }

    following = await creche.on_terminal("logs", "--follow", "-n", "1")
    await following.says("last")
    with (home / "daemon.log").open("a") as log:
        log.write(f"{head}INFO a: before the rotation\n")
    (home / "daemon.log").rename(home / "daemon.log.1")
    (home / "daemon.log").write_text(f"{head}INFO a: after it\n")
    await following.says("after it")
    assert following.screen.count("before the rotation") == 1 and not creche.home.is_locked()


def test_half_a_line_waits_and_an_emptied_log_is_read_from_its_start(tmp_path):
    with ExitStack() as files:
        tail = logs._Tail(path := tmp_path / "log", files)
        for content, lines in [(b"a\nb", [b"a\n"]), (b"a\nbc\n", [b"bc\n"]), (b"d\n", [b"d\n"])]:
            path.write_bytes(content)
            assert list(tail.new_lines()) == lines


async def examined(creche, *options, **variables):
    doctor = await creche("doctor", "--json", *options, **variables)
    report = json.loads(doctor.out)
    assert doctor.status == (0 if report["ok"] else 1) and "sk-secret" not in doctor.out
    return {c["name"]: f"{c['state']}: {c['detail']} {c['remedy']}" for c in report["checks"]}


async def test_the_doctor_passes_a_sound_home_and_asks_the_provider(creche, api, model):
    await api.use_model(model.url, api_key="sk-secret")
    found = await examined(creche)
    for name in ("sqlite", "home", "database", "daemon", "settings", "provider"):
        assert found[name].startswith("ok"), found[name]
    await api.use_model(model.url, model="mistyped")
    assert re.match("warning.*-m MODEL", (await examined(creche))["provider"])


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


async def test_the_token_is_replaced_with_no_daemon_and_the_port_is_kept(creche, daemon, home):
    assert "no token yet" in (await creche("token", "--rotate")).err
    old = await daemon.start()
    await daemon.stop()
    rotated = await creche("token", "--rotate")
    token = (await creche("token")).out.strip()
    assert rotated.status == 0 and token not in rotated.out + rotated.err
    assert (home / "daemon.json").stat().st_mode & 0o777 == 0o600 and not creche.home.is_locked()
    assert (await daemon.start()).record["token"] == token
    assert (await old.request("GET", "/server")).status == 401
    assert (await Api(home).request("GET", "/server")).status == 200


async def test_a_request_that_a_rotation_overtakes_is_sent_again(api, home, monkeypatch):
    monkeypatch.setattr(link, "FIRST_RETRY_SECONDS", 0.001)
    way, stale = link.Link(Home(home)), Home(home).live_record()
    await api.request("POST", "/server/token")
    real, records = way.resolve, [stale]
    monkeypatch.setattr(way, "resolve", lambda backoff: records.pop() if records else real(backoff))
    ticket = Request("POST", "/web/tickets")
    assert "ticket" in (await trio.to_thread.run_sync(way.send, ticket)).body
    records += [stale] * 10
    with pytest.raises(Refused, match="refused the token"):
        await trio.to_thread.run_sync(way.send, ticket)
