"""Work in a worktree of its own, and bringing it home."""

import pytest
import trio

from owners.workspace import location
from tests.support.api import new_id
from tests.support.changes import GIT, changed, changes, refusal, restore, state, work
from tests.support.crashes import named
from tests.support.policy import set_policy
from tests.support.sandbox import git, make_repository, plant

pytestmark = pytest.mark.also_over_ssh

LINES = "".join(f"line {number}\n" for number in range(30))


@pytest.fixture(autouse=True)
def repository(workspace):
    plant(make_repository(workspace), {"a": LINES, "part/b": "b", ".gitignore": ".env\n*.local"})
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "second")


def branches(folder):
    return git(folder, "branch", "--format=%(refname:short)", "--list", "creche/*").split()


async def remove(session, **query):
    headers = {"If-Match": (await session.configuration())[1]}
    query |= {"view": "configuration"}
    return await session.api.request("DELETE", session.path, None, headers, **query)


async def until_none(api, workspace):
    while "creche/" in git(workspace, "worktree", "list"):
        await api.get("/server")


@pytest.mark.slow
async def test_a_worktree_is_listed_with_its_unapplied_work_while_a_session_uses_it(
    api, model, workspace
):
    session = await api.create(workspace, worktree=True, name="First")
    await work(session, model, "touch part/{10..69}")
    (listed,) = (await api.get("/worktrees"))["items"]
    assert (listed["session_name"], listed["origin"]) == ("First", api.locate(workspace))
    assert [listed["branch"]] == branches(workspace)
    found = await api.get(unapplied := f"/worktrees/{listed['id']}/unapplied")
    assert found == {"file_count": 60, "paths": [f"part/{n}" for n in range(10, 60)]}
    await restore(session, "apply")
    assert await api.get(unapplied) == {"file_count": 0, "paths": []}

    heir = await api.create(f"{location.split(listed['workspace']).path}/part")
    await remove(session)
    assert [each["session_id"] for each in (await api.get("/worktrees"))["items"]] == [heir.id]
    await remove(heir)
    assert await api.get("/worktrees") == {"items": []}
    assert (await api.request("GET", unapplied)).status == 404


@pytest.mark.slow
async def test_five_agents_work_at_once_and_each_result_applies_alone(api, model, workspace):
    async def agent(number):
        sessions[number] = session = await api.create(workspace, worktree=True)
        edit = f"sed -i 's/line {number * 5}$/agent {number}/' a; touch made-{number}"
        await work(session, model, f"{edit}; git add .; {GIT} commit -qm {number}")

    sessions, before = {}, state(workspace)
    async with trio.open_nursery() as nursery:
        for number in range(5):
            nursery.start_soon(agent, number)
    assert state(workspace) == before and git(workspace, "status", "--short") == ""
    for number, session in sessions.items():
        done = await restore(session, "apply")
        assert [file["path"] for file in done["files"]] == ["a", f"made-{number}"]
        assert (await restore(session, "apply"))["file_count"] == 0
    assert (workspace / "a").read_text().count("agent") == 5
    await restore(sessions[0])
    subjects = {git(workspace, "log", "-1", "--format=%s", each) for each in branches(workspace)}
    assert subjects == {"second\n", "1\n", "2\n", "3\n", "4\n"}


@pytest.mark.slow
async def test_it_is_the_same_project_with_its_listed_files(
    sandbox, api, session, model, workspace
):
    plant(workspace, {".env": "KEY=1", "x.local": "", "AGENTS.md": "Be brief.", "a": "dirty"})
    plant(workspace, {"CLAUDE.local.md": "Mine."})
    item = "work", {"action": "create", "title": "Shared"}
    await work(session, model, "echo warm > ~/cache", item)
    apart = await api.create(workspace, worktree=True)
    await work(session, model, "git worktree prune")
    read = await apart.read()
    assert read["worktree"] == {"branch": branches(workspace)[0], "project": api.locate(workspace)}
    assert apart.id in await api.listed(workspace=api.locate(workspace))
    command = f"cat .env ~/cache; ls -A; head -1 a; git branch --show-current; cat {workspace}/a"
    told, items = await work(apart, model, command, ("work", {"action": "list"}))
    names = [".env", ".git", ".gitignore", "AGENTS.md", "CLAUDE.local.md", "a", "part"]
    assert sorted(told.split()[:11]) == sorted(
        ["KEY=1warm", *names, "line", "0", *branches(workspace)]
    )
    assert "dirty" not in told and "Shared" in items
    await apart.send("hello")
    assert "Be brief." in (await model.asked()).said("system")[0]
    plant(workspace, {".worktreeinclude": "*.local"})
    [told] = await work(await api.create(workspace, worktree=True), model, "ls -A")
    assert "x.local" in told and ".env" not in told


@pytest.mark.slow
async def test_a_conflict_changes_nothing_and_deletion_spares_unapplied_work(
    api, model, workspace, machine
):
    session = await api.create(workspace / "part", worktree=True)
    await work(session, model, "echo its > b; touch c")
    assert list(await changed(session)) == ["part/b", "part/c"]
    plant(workspace, {"part/b": "mine"})
    before = state(workspace)
    assert "in the way in part/b" in await refusal(session, "apply") and state(workspace) == before
    assert "not been applied: part/b, and 1 more" in (await remove(session)).json["detail"]
    is_counted = (await api.get("/storage"))["files"]["totals"]["worktree_bytes"] > 0
    assert is_counted == (machine.name is None)  # The report is of this machine's disk.
    fork = await session.fork("c1")
    assert (await remove(session)).status == 200 and (await remove(fork)).status == 409
    assert (await remove(fork, discard="true")).status == 200
    await until_none(api, workspace)
    while branches(workspace):
        await api.get("/server")


@pytest.mark.slow
async def test_once_the_agent_has_merged_the_users_commit_it_applies(api, model, workspace):
    (workspace / "part/b").chmod(0o664)
    session = await api.create(workspace, worktree=True)
    await work(
        session, model, f"echo its > a; rm part/b; echo its > x.local; {GIT} commit -qam its"
    )
    plant(workspace, {"a": "mine\n", "x.local": "mine"})
    assert "in the way in a. Commit that edit" in await refusal(session, "apply")
    git(workspace, "commit", "-am", "mine")
    commit = git(workspace, "rev-parse", "HEAD").strip()
    await work(session, model, f"{GIT} merge {commit}; echo both > a; {GIT} commit -qam both")
    assert [each["path"] for each in (await restore(session, "apply"))["left"]] == ["x.local"]
    assert git(workspace, "status", "--short") == " M a\n D part/b\n"
    assert (workspace / "a").read_text() == "both\n"


@pytest.mark.slow
@pytest.mark.parametrize("making", ["truncate -s 2M x.local", "git init -q inner"])
async def test_what_cannot_be_applied_holds_up_no_later_apply_but_a_deletion(
    api, model, workspace, making
):
    session = await api.create(workspace, worktree=True)
    for command in (f"{making}; echo one > c", "echo two >> c"):
        await work(session, model, command)
        assert len((await restore(session, "apply"))["left"]) == 1
    assert (workspace / "c").read_text() == "one\ntwo\n" and (await remove(session)).status == 409


@pytest.mark.slow
async def test_its_undo_spares_what_the_user_did_in_their_checkout(api, model, workspace, gate):
    session, other = [await api.create(workspace, worktree=True) for _ in range(2)]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(work, session, model, f"touch c; {gate.command}")
        await gate.reached()
        plant(workspace, {"a": "mine"})
        for command in (["stash"], ["tag", "v1"], ["branch", "mine"]):
            git(workspace, *command)
        await remove(other)
        while len(branches(workspace)) > 1:
            await api.get("/server")
        gate.open()
    before = git(workspace, "for-each-ref"), git(workspace, "worktree", "list")
    assert (await restore(session))["file_count"] == 1
    assert (git(workspace, "for-each-ref"), git(workspace, "worktree", "list")) == before


@pytest.mark.slow
async def test_a_branch_with_commits_outlasts_its_worktree(api, model, workspace):
    session = await api.create(workspace, worktree=True)
    await work(session, model, f"touch c; git add c; {GIT} commit -qm its")
    git(workspace, "merge", *branches(workspace))
    assert (await remove(session)).status == 200
    await until_none(api, workspace)
    assert git(workspace, "log", "-1", "--format=%s", *branches(workspace)) == "its\n"


@pytest.mark.slow
async def test_a_parent_applies_its_childs_and_can_undo_that(session, model, workspace):
    sent = await session.send("go")
    spawn = "spawn_agent", {"name": "helper", "task": "the task", "worktree": True}
    named = {"name": "helper"}
    await (await model.asked()).call(spawn, ("wait_agent", named), ("apply_agent", named))
    await (await model.asked("the task")).call(("shell", {"command": "touch c"}))
    request = await model.asked("the task")
    assert not (workspace / "c").exists()
    await request.answer("Done.")
    request = await model.asked()
    assert request.said("tool")[-1] == "added c"
    await request.answer("Done.")
    await session.settled(sent)
    assert [(f["path"], f["doubt"]) for f in (await changes(session))["files"]] == [("c", None)]
    await restore(session)
    assert not (workspace / "c").exists()
    child = (await session.children())["helper"]
    assert (await remove(child)).status == 409
    assert (await restore(child, "apply"))["file_count"] == 1


@pytest.mark.slow
async def test_a_child_that_shares_its_parents_worktree_has_nothing_to_apply(api, model, workspace):
    parent = await api.create(workspace, worktree=True)
    sent, named = await parent.send("go"), {"name": "helper"}
    spawn = "spawn_agent", named | {"task": "the task"}
    await (await model.asked()).call(spawn, ("wait_agent", named), ("apply_agent", named))
    await (await model.asked("the task")).answer("Done.")
    request = await model.asked()
    assert "its work is in its folder already" in request.said("tool")[-1]
    await request.answer("Done.")
    await parent.settled(sent)


@pytest.mark.slow
async def test_the_repositorys_programs_and_links_reach_nothing_outside(
    sandbox, api, workspace, machine
):
    user_home = machine.home
    plant(workspace, {".git/hooks/post-checkout": f"#!/bin/sh\ntouch {user_home}/ran"})
    plant(workspace, {".git/info/attributes": "* filter=evil"})
    git(workspace, "config", "filter.evil.smudge", f"touch {user_home}/ran; cat")
    await api.create(workspace, worktree=True)
    assert not (user_home / "ran").exists()
    (workspace / ".git/objects").rename(user_home / "others")
    (workspace / ".git/objects").symlink_to(user_home / "others")
    assert (await api.put_session(new_id(), workspace, worktree=True)).status == 409


async def test_without_a_commit_or_the_right_there_is_none(api, session, elsewhere, home, machine):
    async def why():
        return (await api.put_session(new_id(), elsewhere, worktree=True)).json["detail"]

    assert "is in no git repository" in await why()
    git(elsewhere, "init")
    assert "no commit yet" in await why() and not list(home.glob("worktrees/*"))
    while any(machine.home.glob(".creche-outpost/*/worktrees/*")):  # A host takes its own time.
        await api.get("/server")
    assert "no_worktree" in await refusal(session, "apply")
    await set_policy(session, sandbox_read_only=True)
    assert "read-only" in (await session.put_child("a", worktree=True)).json["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("point", ["worktree.record.after:2", *named("worktree.record")])
async def test_a_crash_leaves_none_half_made(spawned, model, workspace, point):
    await (api := await spawned.start(CRECHE_CRASH_AT=point)).use_model(model.url)
    with pytest.raises(Exception):  # noqa: B017
        await api.put_session(session_id := new_id(), workspace, worktree=True)
    await spawned.wait()
    await until_none(api := await spawned.start(), workspace)
    session = api.created(await api.put_session(session_id, workspace, worktree=True))
    assert await work(session, model, "cat part/b") == ["b"] and len(branches(workspace)) == 1
