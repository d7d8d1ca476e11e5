"""The agent's `~`, which is its project's, and `/tmp`, which is its session's."""

import json
from pathlib import Path

import pytest

from owners.workspace.sandbox import homes
from tests.support.sandbox import git, make_repository, plant, shell

DAY = 24 * 3600


async def test_a_home_lasts_and_is_the_projects_and_a_temp_folder_the_sessions(
    either, workspace, user_home
):
    git(make_repository(workspace), "worktree", "add", user_home / "linked")
    (other := user_home / "other").mkdir()
    async with either.open() as session:
        await session.ok("shell", command="mkdir ~/.unheard-of; touch $TMPDIR/a")
        await session.ok("shell", command="echo kept > ~/tool; ln -s ~/tool link")
    assert (workspace / "link").read_text() == "kept\n"
    listing = "ls -d ~/.unheard-of $TMPDIR/a 2>/dev/null | wc -l"
    for folder, name, found in (
        (workspace, "one", 2),
        (user_home / "linked", "two", 1),
        (other, "three", 0),
    ):
        async with either.open(folder, name) as session:
            assert await session.ok("shell", command=listing) == f"{found}\n"


async def test_a_link_left_in_the_temp_folder_does_not_steer_the_next_mounts(box, home, user_home):
    if user_home.parts[1] != "tmp":
        pytest.skip("needs the tests' own folders to be in /tmp")
    (left := home / "tmp/one/tmp").mkdir(parents=True)
    (decoy := user_home / "decoy").mkdir()
    (left / user_home.parts[2]).symlink_to(f"/oldroot{decoy}")
    async with box.open() as session:
        await session.ok("shell", command="touch a")
    assert list(decoy.iterdir()) == []


async def test_it_is_counted_and_cleared_but_not_under_a_job(
    sandbox, creche, session, model, workspace, home
):
    fill = "mkdir ~/mod; head -c 2M /dev/zero | tee ~/mod/a > /tmp/a; chmod a-w ~/mod"
    await shell(session, model, f"{fill}; sleep 999 &")
    files = (await session.api.get("/storage"))["files"]
    assert files["totals"]["kernel_bytes"] >= 4 * 2**20
    [listed] = json.loads((await creche("sandbox", "homes", "--json")).out)["items"]
    assert listed["project"] == str(workspace) and listed["bytes"] >= 2 * 2**20
    assert "background job" in (await creche("sandbox", "clear")).err

    jobs = f"/extensions/run/sessions/{session.id}/jobs"
    [job] = (await session.api.get(jobs))["items"]
    await session.api.request("POST", f"{jobs}/{job['id']}/stop", {})
    assert "Cleared 2 MiB" in (await creche("sandbox", "clear")).out
    assert list((home / "homes").iterdir()) == []


async def test_the_sweeper_clears_an_old_temp_folder_and_keeps_the_home(
    sandbox, daemon, session, model, home
):
    await shell(session, model, "touch ~/a /tmp/a")
    daemon.clock.offset_ms = 15 * DAY * 1000
    api = await daemon.restart()
    while list((home / "tmp").iterdir()):
        await api.get("/server")
    assert list(home.glob("homes/*/home/a"))


def test_what_is_too_large_goes_and_then_what_was_used_least_lately():
    sizes = {"a": 19, "huge": 21, "b": 19, "c": 19, "d": 1}
    found = [
        homes.Folder(Path("homes", name), "", size * 2**30, -index * DAY)
        for index, (name, size) in enumerate(sizes.items())
    ]
    assert [each.path.name for each in homes.due(found, 0)] == ["huge", "c"]
    assert len(list(homes.due(found, 91 * DAY))) == len(found)


async def test_one_sessions_grant_leaves_the_shared_home_alone(box, user_home):
    plant(user_home, {".config/users": "", ".gitconfig": "[user]\nname = A"})
    async with box.open() as plain, box.open(name="two") as granted:
        await plain.ok("shell", command="mkdir -p ~/.config; touch ~/.config/own")
        box.set(sandbox_readable=["~/.config"])
        assert (
            await granted.ok("shell", command="ls ~/.config; git config user.name") == "users\nA\n"
        )
        box.set(sandbox_readable=[])
        await plain.kernel.aclose()
        assert await plain.ok("shell", command="ls ~/.config") == "own\n"
        box.set(sandbox_readable=["~/.config"])
        assert await granted.ok("shell", command="ls ~/.config") == "users\n"
