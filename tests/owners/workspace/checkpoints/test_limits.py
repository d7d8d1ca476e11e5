"""What is left out, how that is said, and what is dropped."""

import os
import sqlite3
import zlib
from contextlib import closing

import pytest

from owners.workspace.checkpoints import coverage, handle, scanning
from owners.workspace.checkpoints.objects import Objects, Unwritable
from tests.support.changes import attempt, changed, changes, refusal, restore, state, work, write
from tests.support.policy import set_policy
from tests.support.sandbox import git, make_repository, plant

DAY_MS = 24 * 3600 * 1000


def stored(home):
    with closing(sqlite3.connect(home / "checkpoints/objects.db")) as db:
        return db.execute("SELECT total(length(data)) FROM objects").fetchone()[0]


async def until(api, is_reached):
    while not is_reached():
        await api.get("/server")


async def uncovered(session):
    return {each["path"]: each["reason"] for each in (await changes(session))["uncovered"]}


@pytest.mark.slow
async def test_dependencies_and_large_ignored_things_are_left_out_unless_tracked(
    session, model, workspace
):
    large = "x" * (coverage.IGNORED_FILE_BYTES_MAX + 1)
    names = ["node_modules/a", "env/pyvenv.cfg", "build/a", "dist/tracked", "src/build/a", "a.log"]
    plant(make_repository(workspace), dict.fromkeys(names, "") | {"b.log": large, "big": large})
    plant(workspace, {".gitignore": "\ufeff/build\r\ndist/\r\n*.log\r\n"})
    git(workspace, "add", "-f", "dist")
    await work(session, model, "rm -r *")
    assert list(await changed(session)) == ["a.log", "big", "dist/tracked", "src/build/a"]
    assert (await uncovered(session)) == {
        "b.log": f"was deleted, and {coverage.IGNORED}",
        "build": f"was deleted, and {coverage.BUILT}",
        **dict.fromkeys(["env", "node_modules"], f"was deleted, and {coverage.REBUILT}"),
    }
    assert len((await restore(session))["left"]) == 4
    assert (workspace / "big").read_text() == large


@pytest.mark.slow
async def test_a_change_to_gitignore_neither_hides_a_folder_nor_adds_one(session, model, workspace):
    plant(workspace, {".gitignore": "target", "target/a": "", "dist/b": "mine"})
    before = state(workspace)
    await work(session, model, "echo dist > .gitignore; echo its > dist/b")
    await restore(session)
    assert state(workspace) == before


@pytest.mark.slow
async def test_what_outgrows_a_limit_comes_back(session, model, workspace):
    plant(workspace, {".gitignore": "data\n*.db", "a": "a", "b.db": "b", "data/c": "c"})
    before = state(workspace)
    await work(
        session, model, "truncate -s 33M a; truncate -s 2M b.db; rm data/c; touch data/{1..1001}"
    )
    await restore(session)
    assert state(workspace) == before


@pytest.mark.slow
async def test_the_only_copy_of_what_was_not_covered_is_not_deleted(session, model, workspace):
    plant(workspace, {".gitignore": "out\n*.db", "a.db": "x" * 2**21, "out/b": "b"})
    await work(session, model, "mv out old; touch new")
    await work(session, model, "gzip a.db", write("c", ""))
    left = [each["path"] for each in (await restore(session, to=0))["left"]]
    assert sorted(left) == ["a.db", "a.db.gz", "old/b", "out"]
    assert sorted(state(workspace)) == [".gitignore", "a.db.gz", "old", "old/b"]


async def test_what_write_and_edit_replace_is_covered_past_any_limit(
    session, model, workspace, monkeypatch
):
    monkeypatch.setattr(coverage, "FILES_MAX", 3)
    plant(workspace, dict.fromkeys(["many/a", "many/b", "many/c", "node_modules/d"], "old"))
    edit = "edit", {"path": "node_modules/d", "old": "old", "new": "new"}
    await work(session, model, "cat many/a", write("many/a", "new"), edit, "echo new > many/b")
    assert list(await changed(session)) == ["many/a", "node_modules/d"]
    assert await uncovered(session) == {"many": coverage.PAST_THE_LIMIT}
    await restore(session)
    assert {path.read_text() for path in workspace.glob("*/[ad]")} == {"old"}


async def test_a_home_folder_is_not_copied(api, model, user_home, home):
    plant(user_home, {"private": os.urandom(9000).hex()})
    await set_policy(api, sandbox="off")
    await work(session := await api.create(user_home), model, write("a", "a"), "touch b")
    assert await uncovered(session) == {str(user_home): coverage.A_HOME}
    assert await changed(session) == {"a": "added"} and stored(home) < 9000


@pytest.mark.slow
async def test_only_what_changed_is_stored_and_it_goes_with_its_session(
    api, session, model, workspace, home
):
    plant(workspace, {f"{number}": os.urandom(100).hex() for number in range(1000)})
    await work(session, model, "true")
    first = stored(home)
    await work(session, model, "touch 1; cp 2 3; cp 2 4")
    assert first < (second := stored(home)) < first * 1.1
    await work(session, model, "ls")
    assert stored(home) == second
    assert (await api.get("/storage"))["files"]["totals"]["checkpoint_bytes"] > second
    await session.delete()
    await until(api, lambda: not stored(home))


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["age", "size"])
async def test_the_oldest_turns_are_dropped_first(
    daemon, session, model, workspace, home, monkeypatch, limit
):
    (workspace / "a").write_bytes(os.urandom(500_000))
    await work(session, model, "rm a")
    daemon.clock.offset_ms = DAY_MS
    await work(session, model, "touch b")
    if limit == "age":
        daemon.clock.offset_ms = handle.KEPT_MS + DAY_MS // 2
    else:
        monkeypatch.setattr(handle, "TOTAL_BYTES_MAX", 400_000)
    await until(await daemon.restart(), lambda: stored(home) < 100_000)
    assert await changed(session) == {"b": "added"}


@pytest.mark.slow
async def test_a_file_that_looks_the_same_is_not_read_again_and_a_quiet_edit_is_seen(
    session, model, workspace, monkeypatch
):
    monkeypatch.setattr(scanning, "SETTLED_NS", 0)
    plant(workspace, {"a": "one", "b": "b"})
    await work(session, model, "true")
    read, real = [], scanning._store_file
    monkeypatch.setattr(scanning, "_store_file", lambda *a, **k: read.append(a[1]) or real(*a, **k))
    await work(session, model, "touch -r a b; printf two > a; touch -r b a; touch -r a b")
    await work(session, model, "true")
    assert await changed(session) == {"a": "modified"} and sorted(read) == ["a", "b"]


@pytest.mark.slow
async def test_a_folder_whose_last_listing_has_gone_is_read_again(
    session, model, workspace, home, monkeypatch
):
    monkeypatch.setattr(scanning, "SETTLED_NS", 0)
    plant(workspace, {"d/kept": "kept", "d/a": "a"})
    await work(session, model, "true")
    with closing(sqlite3.connect(home / "checkpoints/objects.db")) as db, db:
        rows = db.execute("SELECT name, data FROM objects").fetchall()
        [name] = [name for name, data in rows if b'"kept":' in zlib.decompress(data)]
        db.execute("DELETE FROM objects WHERE name = ?", [name])
    plant(workspace, {"d/b": "b"})
    await work(session, model, "rm -r d")
    await restore(session)
    assert sorted(os.listdir(workspace / "d")) == ["a", "b", "kept"]


async def test_the_first_checkpoint_is_taken_while_the_model_answers(api, session, model, home):
    await session.send("go")
    await model.asked()
    await until(api, (home / "checkpoints/objects.db").exists)
    assert (await session.read())["status"]["phase"] == "generating"


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["deleted", "damaged"])
async def test_lost_content_costs_the_old_checkpoints_and_no_new_one(
    daemon, session, model, workspace, home, fate
):
    plant(workspace, {"a": "a", "b": "b"})
    await work(session, model, "rm a")
    if fate == "damaged":
        await daemon.stop()
        (home / "checkpoints/objects.db").write_bytes(b"nonsense" * 1000)
        await daemon.start()
    else:
        (home / "checkpoints/objects.db").unlink()
    await work(session, model, "rm b")
    await restore(session)
    assert os.listdir(workspace) == ["b"] and (await attempt(session, "undo")).status == 409


@pytest.mark.slow
async def test_with_nowhere_to_store_one_nothing_is_run(session, model, workspace, home):
    (home / "checkpoints").touch()
    [told] = await work(session, model, "touch a")
    assert "Not run" in told and "--no-checkpoints" in told and os.listdir(workspace) == []
    (home / "checkpoints").unlink()
    await work(session, model, "mkdir node_modules; touch a")
    await work(session, model, "rmdir node_modules")
    assert "Nothing was undone: node_modules was deleted" in await refusal(session)


def test_a_scan_that_outlives_the_daemon_does_not_open_the_store_again(tmp_path):
    (objects := Objects(tmp_path / "checkpoints/objects.db")).close()
    with pytest.raises(Unwritable):
        objects.put(b"late")
    assert not objects.path.exists()
