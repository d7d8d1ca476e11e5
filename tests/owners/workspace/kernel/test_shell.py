import os
import re
import stat
import sys
from pathlib import Path

import pytest

from owners.tools.declaration import OUTPUT_BYTES_MAX
from owners.workspace.creche_kernel import output as limits
from owners.workspace.creche_kernel.shell import JOBS_MAX
from tests.support.kernel import (  # noqa: F401
    SECRET,
    beacon_fixture,
    make_kernels,
    open_session,
    session_fixture,
    workspace_fixture,
)
from tests.support.sandbox import plant, require

pytestmark = pytest.mark.also_over_ssh


def saved_file(output):
    return Path(re.search(r"/\S+\.log", output).group())


async def test_a_command_runs_in_the_workspace_with_both_streams_in_order(session, workspace):
    result = await session.run("shell", command="pwd; echo err >&2; printf end; exit 3")
    assert (result.status, result.output) == ("error", f"{workspace}\nerr\nend\n[exit code 3]")
    assert result.trace["activities"][0]["kind"] == "run"
    assert result.kernel_id is None


async def test_stdin_is_at_its_end(session):
    assert await session.ok("shell", command="cat") == "[no output]"


async def test_a_call_returns_when_its_shell_exits_and_the_rest_becomes_a_job(session):
    result = await session.run("shell", command="sleep 999 & echo ok")
    assert result.output.startswith("ok\n[Left running")
    assert result.kernel_id == session.kernel.instance_id
    [job] = session.kernel.view()["running_jobs"]
    assert job["command"] == "sleep 999 & echo ok"
    await session.ok("shell", command=re.search(r"kill -- -\d+", result.output).group())
    await session.until(live_job_count=0)


@pytest.mark.parametrize("wrapper", ["", "timeout 999"], ids=["same group", "own group"])
async def test_a_stop_kills_a_grandchild_that_ignores_term(session, beacon, wrapper):
    command = f"""echo so far; {wrapper} bash -c 'trap "" TERM; {beacon.shell}; sleep 999'; true"""
    result = await session.interrupt("shell", beacon.lit, command=command)
    assert result.output.startswith("so far\n")
    await beacon.out()


async def test_term_comes_before_kill(session, beacon):
    command = f"trap 'echo tidied; exit' TERM; {beacon.shell}; while :; do :; done"
    result = await session.interrupt("shell", beacon.lit, command=command)
    assert result.output == "tidied\n[interrupted]"


@pytest.mark.slow
async def test_a_timeout_keeps_the_output_and_kills_the_group(session, beacon):
    command = f"trap '' TERM; echo so far; {beacon.shell}; sleep 999 & wait"
    output = await session.error("shell", command=command, timeout_ms=1000)
    assert output == "so far\n[timed out after 1000 ms]"
    await beacon.lit()
    await beacon.out()


async def test_long_output_keeps_both_ends_and_the_rest_can_be_read(session):
    output = await session.ok("shell", command="seq 100000")
    assert len(output.encode()) <= OUTPUT_BYTES_MAX
    assert output.startswith("1\n2\n")
    assert output.endswith("99999\n100000\n")
    last_shown, offset = map(int, re.search(r"(\d+)\n\[.*offset (\d+)", output).groups())
    path = saved_file(output)
    page = await session.ok("read", path=str(path), offset=offset, limit=1)
    assert page.startswith(f"{last_shown + 1}\t{last_shown + 1}\n")
    assert path.read_text() == "".join(f"{number}\n" for number in range(1, 100_001))
    assert path.parent == session.saved_output
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (path, *path.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]


@pytest.mark.parametrize("padding", ["", "a", "ab", "abc"])
async def test_output_is_cut_between_characters(session, workspace, padding):
    (workspace / "faces").write_text(padding + "\N{GRINNING FACE}" * 50_000 + padding)
    assert "\ufffd" not in await session.ok("shell", command="cat faces")


async def test_bytes_that_are_not_text_are_replaced_and_still_bounded(session):
    assert await session.ok("shell", command=r"printf 'caf\351 \0'") == "caf\ufffd \u2400"
    output = await session.ok("shell", command="head -c 30000 /dev/urandom")
    assert saved_file(output).exists()


async def test_output_that_cannot_be_saved_is_still_shown(session):
    plant(session.saved_output.parents[1], {"output": "in the way"})
    output = await session.ok("shell", command="seq 100000")
    assert "could not be saved" in output
    assert output.endswith("100000\n")


@pytest.mark.local
async def test_a_flooding_job_fills_only_so_much_disk(session):
    command = f"yes | head -c {limits.FILE_BYTES_MAX + 200_000}; echo last"
    result = await session.run("shell", command=command, background=True)
    assert result.kernel_id == session.kernel.instance_id
    await session.until(live_job_count=0)
    log = saved_file(result.output).read_text()
    assert len(log) <= limits.FILE_BYTES_MAX
    assert "[this file is full" in log
    assert log.endswith("last\n\n[job ended: exit code 0]\n")
    assert [view["live_job_count"] for view in session.views] == [None, 0, 1, 0]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_a_flood_takes_no_memory(session):
    await session.ok("shell", command="yes | head -c 200000000")
    peak = await session.ok("shell", command="grep VmHWM /proc/$PPID/status")
    assert int(peak.split()[1]) < 50_000


async def test_the_oldest_saved_output_makes_room(session):
    folder = session.saved_output
    folder.mkdir(parents=True)
    for age, name in enumerate(["older.log", "old.log"]):
        (folder / name).touch()
        os.truncate(folder / name, limits.FOLDER_BYTES_MAX // 2)
        os.utime(folder / name, (age, age))
    output = await session.ok("shell", command="seq 100000")
    assert set(folder.iterdir()) == {folder / "old.log", saved_file(output)}


async def test_jobs_are_capped(session):
    for _ in range(JOBS_MAX):
        await session.ok("shell", command="sleep 999", background=True)
    assert "running already" in await session.error("shell", command="true", background=True)
    assert "was stopped" in await session.ok("shell", command="sleep 999 &")
    ids = [job["id"] for job in session.kernel.view()["running_jobs"]]
    assert len(ids) == JOBS_MAX
    assert ids == sorted(ids)


async def test_a_command_that_cannot_be_started_is_an_error(session):
    assert "null byte" in await session.error("shell", command="echo \0")
    assert "too long" in await session.error("shell", command="#" * 3_000_000)
    assert "split it" in await session.error("shell", command="#" * 9_000_000)


async def test_children_inherit_no_secrets(tmp_path, workspace, monkeypatch):
    require("ps")
    private = ["CRECHE_HOME", "OPENAI_API_KEY", "GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD"]
    everyday = ["SSH_AUTH_SOCK", "no_proxy", "GIT_AUTHOR_NAME", "GIT_CONFIG_KEY_9", "KEYMAP"]
    for name in private:
        monkeypatch.setenv(name, "private-value")
    for name in everyday:
        monkeypatch.setenv(name, "localhost")
    monkeypatch.setenv("INNOCENT", f"Bearer {SECRET}")
    async with open_session(make_kernels(tmp_path, [SECRET, "local", ""]), workspace) as session:
        # Into files, because a result would be redacted.
        await session.ok("shell", command="(env; ps -ww -o args= -p $PPID) > shell")
        await session.ok("python", code="import os; os.system('(env; ps -o args= $PPID) > cell')")
    for name in ("shell", "cell"):
        seen = (workspace / name).read_text()
        assert "private-value" not in seen
        assert SECRET not in seen
        assert all(f"{name}=localhost" in seen for name in everyday)
        assert f"HOME={os.environ['HOME']}" in seen


async def test_a_secret_shows_in_no_result_trace_or_view(session):
    result = await session.run("shell", command=f"echo {SECRET}; sleep 999 &")
    assert result.output.startswith("[secret withheld by creche]\n")
    assert SECRET not in repr([result, session.views])
