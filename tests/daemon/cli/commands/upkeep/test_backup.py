"""`creche backup`"""

import re
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest
import trio

from daemon.cli.commands.upkeep import backup
from owners.settings.files import RECORD, SettingsFiles
from store.database import StorageError
from tests.support.api import Session, new_id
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
