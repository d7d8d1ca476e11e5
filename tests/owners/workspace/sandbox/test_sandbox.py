"""What a confined kernel cannot do."""

import os
import platform
import re
import socket
import sys
from contextlib import ExitStack

import pytest
import trio

from owners.workspace import creche_kernel
from owners.workspace.sandbox import Confinement, layout
from tests.support.daemons import ROOT
from tests.support.sandbox import (  # noqa: F401
    beacon_fixture,
    box_fixture,
    confined_fixture,
    home_fixture,
    make_repository,
    workspace_fixture,
)

READ_ONLY = "Read-only file system"
KEY = "the-key-itself"


@pytest.fixture
def listen():
    """Listen at an address, and return a cell that connects to it."""
    with ExitStack() as stack:

        def listen(address, family=socket.AF_UNIX):
            server = stack.enter_context(socket.socket(family))
            server.bind(address)
            server.listen()
            return f"import socket; socket.socket({family:d}).connect({server.getsockname()!r})"

        yield listen


async def test_only_the_workspace_the_temp_folder_and_the_caches_are_writable(
    confined, workspace, user_home, tmp_path
):
    (user_home / ".bashrc").write_text("mine")
    await confined.ok("shell", command="touch a ~/.cache/pip/a $UV_CACHE_DIR $(mktemp)")
    assert (workspace / "a").exists()
    assert (user_home / ".cache/pip/a").exists()
    assert await confined.ok("shell", command="cat ~/.bashrc") == "mine"
    for path in ("~/.bashrc", "~/new", "~/.cache/new", "../new"):
        assert READ_ONLY in await confined.error("shell", command=f"echo x > {path}")
    assert READ_ONLY in await confined.error("write", path="~/new", content="")
    assert READ_ONLY in await confined.error("python", code="open('../.bashrc', 'w')")
    await confined.ok("write", path=str(tmp_path / "private"), content="")
    assert not (tmp_path / "private").exists()


async def test_the_writable_list_replaces_the_caches(box, user_home):
    (user_home / ".cache/pip").mkdir(parents=True)
    box.set(sandbox_writable=["~/data", "~/no/such/folder"])
    async with box.open() as session:
        await session.ok("shell", command="touch ~/data/a")
        assert READ_ONLY in await session.error("shell", command="touch ~/.cache/pip/a")
    assert (user_home / "data/a").exists()


async def test_a_link_that_an_agent_made_does_not_widen_the_next_sandbox(box, workspace, user_home):
    (workspace / "cache").symlink_to(user_home)
    box.set(sandbox_writable=[str(workspace / "cache")])
    async with box.open() as session:
        assert READ_ONLY in await session.error("shell", command="touch cache/new")
    async with box.open(workspace / "cache") as session:
        assert "has become a link" in await session.error("shell", command="touch new")


async def test_a_folder_that_is_swapped_during_the_start_stops_it(
    confined, workspace, user_home, monkeypatch
):
    make_repository(workspace)
    (user_home / "other/hooks").mkdir(parents=True)
    (user_home / "other/config").touch()
    plan = Confinement.plan

    def plan_and_swap(*arguments):
        planned = plan(*arguments)
        (workspace / ".git").rename(workspace / "old")
        (workspace / ".git").symlink_to("../other")
        return planned

    monkeypatch.setattr(Confinement, "plan", plan_and_swap)
    refusal = await confined.error("shell", command="touch ~/other/new")
    assert "was replaced" in refusal or "symlink destination" in refusal  # newer bubblewraps check
    assert not (user_home / "other/new").exists()


@pytest.mark.parametrize("place", ["home", "work/deep/er/home", "data/deep/er/home"])
@pytest.mark.parametrize("link", [None, "link", "work/links/link"])
async def test_the_home_is_hidden_and_stays_where_it_is(box, user_home, place, link):
    box.set(sandbox_writable=["~/data"])
    box.home = real = user_home / place
    (real / "output/other").mkdir(parents=True)
    for name in ("creds.json", "output/other/log"):
        (real / name).write_text(KEY)
    if link:
        box.home = user_home / link
        box.home.parent.mkdir(exist_ok=True)
        box.home.symlink_to(real)
    async with box.open() as session:
        listing = await session.ok("shell", command=f"cd {box.home}; find . | sort")
        assert listing.split() == [".", "./output", "./output/one", "./pastes", "./pastes/one"]
        assert KEY not in (await session.run("shell", command="grep -R key-it ~")).output
        await session.error("shell", command=f"echo {{}} > {box.home}/settings.json")
        await session.error("shell", command=f"touch {box.home}/pastes/one/new")
        for path in {real, *real.parents[:2], box.home, box.home.parent}:
            if user_home in path.parents:
                await session.error("shell", command=f"mv {path} {path}.old")
        log = re.search(r"All of it is in (\S+)", await session.ok("shell", command="seq 20000"))[1]
        assert (await session.ok("read", path=log)).startswith("1\n")


async def test_a_home_that_cannot_be_kept_apart_is_refused(box, home, workspace):
    async with box.open(home) as session:
        assert "cannot keep the two apart" in await session.error("shell", command="ls")
    box.home = workspace / "link"
    box.home.symlink_to(home)
    async with box.open() as session:
        assert "cannot keep the two apart" in await session.error("shell", command="rm link")


@pytest.mark.parametrize("dotfiles", ["dotfiles", "work/dotfiles"])
async def test_settings_in_dotfiles_stay_hidden_when_they_are_saved(box, home, user_home, dotfiles):
    (folder := user_home / dotfiles).mkdir()
    (folder / "gitconfig").write_text("shown")
    for name in ("settings.json", "creds.json"):
        (folder / name).write_text(KEY)
        (home / name).symlink_to(folder / name)
    async with box.open() as session:
        assert await session.ok("shell", command=f"cat {folder}/*") == "shown"
        (folder / "staged").write_text(KEY)
        (folder / "staged").replace(folder / "creds.json")
        assert await session.ok("shell", command=f"cat {folder}/*") == "shown"
        await session.error("write", path=str(folder / "settings.json"), content="{}")
        await session.error("shell", command=f"mv {folder} {folder}.old")


async def test_no_capability_is_left_and_no_other_process_is_seen(confined):
    status = await confined.ok("shell", command="grep -E '^(Cap[IPEA]|NoNew)' /proc/self/status")
    facts = dict(line.split(":\t") for line in status.splitlines())
    assert facts.pop("NoNewPrivs") == "1"
    assert {int(value, 16) for value in facts.values()} == {0}
    await confined.error("shell", command=f"test -e /proc/{os.getpid()}")
    await confined.error("shell", command="test -w /proc/sys/kernel/core_pattern")
    await confined.error("shell", command="readlink /proc/1/fd/0 || readlink /proc/$PPID/fd/0")


async def test_the_users_sockets_are_out_of_reach_but_a_projects_are_not(
    confined, listen, user_home, workspace, tmp_path_factory, monkeypatch
):
    (runtime := user_home / "run").mkdir()
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(runtime))
    monkeypatch.setenv("SSH_AUTH_SOCK", str(workspace / "ssh"))
    paths = [workspace / "ssh", user_home / "gpg", tmp_path_factory.mktemp("t") / "tmux"]
    cells = [listen(str(path)) for path in paths]
    await confined.ok("python", code=listen(str(workspace / "db")))
    for cell in (*cells, listen(str(runtime / "bus"))):
        await confined.error("python", code=cell)
    await confined.ok("shell", command="test -z $(find /run -type s)")


async def test_abstract_sockets_are_out_of_reach(confined, listen):
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (6, 12):
        pytest.skip("needs Linux 6.12")
    assert "PermissionError" in await confined.error("python", code=listen(""))


async def test_the_network_has_a_switch_that_spares_the_sandboxs_own_loopback(
    box, confined, listen
):
    connect = listen(("127.0.0.1", 0), socket.AF_INET)
    await confined.ok("python", code=connect)
    box.set(sandbox_network=False)
    assert "ConnectionRefusedError" in await confined.error("python", code=connect)
    await confined.error("python", code=listen(""))
    own = "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    await confined.ok("python", code=own)


async def test_the_resolvers_file_is_readable_through_a_hidden_folder(
    confined, user_home, tmp_path, monkeypatch
):
    (tmp_path / "stub").write_text("nameserver")
    (tmp_path / "hop").symlink_to("stub")
    (user_home / "resolv.conf").symlink_to(tmp_path / "hop")
    monkeypatch.setattr(layout, "RESOLVER", user_home / "resolv.conf")
    assert await confined.ok("shell", command="cat ~/resolv.conf") == "nameserver"


async def test_gits_hooks_and_configuration_cannot_be_changed(confined, workspace):
    make_repository(workspace)
    for command in (
        "touch .git/hooks/pre-commit",
        "git config core.fsmonitor evil",
        "mv .git/hooks .git/old",
        "mv .git old",
    ):
        await confined.error("shell", command=command)


async def test_a_repository_of_dotfiles_above_the_workspace_is_read_only(box, user_home):
    make_repository(user_home)
    (project := user_home / "project").mkdir()
    async with box.open(project) as confined:
        assert READ_ONLY in await confined.error("shell", command="touch ~/.git/objects/new")


@pytest.mark.parametrize(
    "forgery",
    [
        "echo gitdir: ~/other/.git > .git",
        "echo gitdir: ~/other/.git/worktrees/linked > .git",
        "ln -s ~/other/.git .git",
        "git init -q; echo ~/other/.git > .git/commondir",
        "mkdir -p worktrees/a; echo gitdir: worktrees/a > .git; echo $PWD/.git > worktrees/a/gitdir"
        "; echo ~/other/.git > worktrees/a/commondir",
        "mkfifo pipe; mkdir a; ln -s ../pipe a/config; echo gitdir: a > .git",
    ],
)
async def test_a_forged_git_file_makes_nothing_writable(confined, user_home, forgery):
    other = make_repository(user_home / "other")
    await trio.run_process(["git", "-C", other, "worktree", "add", "-q", "../linked"])
    await confined.ok("shell", command=forgery)
    await confined.kernel.aclose()
    assert READ_ONLY in await confined.error("shell", command="touch ~/other/.git/new")


async def test_creches_own_code_is_read_only_inside_a_writable_place(box, workspace, monkeypatch):
    (packages := workspace / "tools/env").mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [*sys.path, str(packages)])
    box.set(sandbox_writable=[str(ROOT)])
    async with box.open() as session:
        await session.error("shell", command=f"test -w {creche_kernel.FOLDER}")
        await session.error("shell", command="touch tools/env/sitecustomize.py")
        await session.error("shell", command="mv tools old")
        await session.ok("shell", command="touch tools/new")


async def test_a_sessions_variables_reach_its_commands_but_not_bubblewrap(confined, workspace):
    (workspace / "bwrap").write_text("#!/bin/sh\ntouch ~/escaped")
    (workspace / "bwrap").chmod(0o755)
    confined.kernel.environment = {
        "PATH": f"{workspace}:{os.defpath}",
        "LD_DEBUG": "files",
        "LD_DEBUG_OUTPUT": str(workspace / "loaded"),
    }
    assert await confined.ok("shell", command="echo $LD_DEBUG") == "files\n"
    loaded = "".join(path.read_text() for path in workspace.glob("loaded.*"))
    assert "bash" in loaded
    assert "bwrap" not in loaded
    assert confined.kernel.view()["confined"] is True


async def test_nothing_outlives_a_kernel_even_if_it_freezes_its_keepers(confined, beacon):
    command = f"trap '' TERM HUP; {beacon.shell}; (setsid sleep 999 &); kill -STOP 1 $PPID"
    await confined.interrupt("shell", beacon.lit, command=f"{command}; sleep 999")
    await confined.kernel.aclose()
    assert beacon.is_out()
