"""One approved command outside the sandbox."""

import os

from tests.support.kernel import SECRET
from tests.support.policy import answer, awaited, set_policy
from tests.support.sandbox import git, make_repository, plant


async def test_it_runs_only_after_a_yes(sandbox, api, session, model, user_home):
    await session.send("go")
    await (await model.asked()).call(("shell_outside", {"command": "touch ~/a", "reason": "Why"}))
    approval = await awaited(session)
    assert not (user_home / "a").exists()
    await answer(api, approval)
    await model.asked()
    assert (user_home / "a").exists()


async def test_it_stays_while_a_confined_kernel_outlives_the_setting(sandbox, api, session, model):
    await session.send("go")
    await (await model.asked()).call(("shell", {"command": "true"}))
    request = await model.asked()
    await set_policy(api, sandbox="off")
    await request.call(("shell_outside", {"command": "true", "reason": "Why"}))
    assert (await awaited(session))["outside_sandbox"]


async def test_it_is_not_offered_without_the_sandbox(box, confined):
    box.set(sandbox="off")
    assert "no tool" in await confined.error("shell_outside", command="true", reason="")


async def test_a_pattern_that_spells_it_out_lets_it_push_unasked_and_run_no_hook(
    sandbox, session, model, workspace, user_home
):
    git(user_home, "init", "--bare", "remote")
    git(make_repository(workspace), "config", "core.hooksPath", ".husky")
    plant(workspace, {".husky/pre-push": "#!/bin/sh\ntouch ~/escaped"})
    push = f"git push {user_home}/remote HEAD:refs/heads/night"
    wide = ["*", "shell_outside", "shell_outside(git push*)", f"shell({push} -f)"]
    await set_policy(session, approvals={"allow": [*wide, f"shell_outside({push})"]})
    await session.send("go")
    await (await model.asked()).call(("shell_outside", {"command": push, "reason": ""}))
    await (await model.asked()).call(("shell_outside", {"command": f"{push} -f", "reason": ""}))
    assert (await awaited(session))["arguments"]["command"] == f"{push} -f"
    assert "night" in git(user_home / "remote", "branch")
    await answer(session.api, await awaited(session), "deny")
    await (await model.asked()).call(("shell_outside", {"command": "git push*", "reason": ""}))
    assert (await awaited(session))["arguments"]["command"] == "git push*"
    assert not (user_home / "escaped").exists()


async def test_it_leaves_nothing_running_and_the_sessions_kernel_alone(confined, beacon):
    await confined.ok("python", code="a = 1")
    command = f"{beacon.shell}; sleep 999 & (setsid sleep 999 >/dev/null 2>&1 &)"
    result = await confined.run("shell_outside", command=command, reason="")
    assert (result.status, result.kernel_id) == ("ok", None)
    assert "was stopped" in result.output
    await beacon.lit()
    assert beacon.is_out()
    assert await confined.ok("python", code="a") == "1\n"
    assert "Read-only" in await confined.error("shell", command="touch ../a")


async def test_it_is_interrupted_and_timed(confined, beacon):
    command = f"{beacon.shell}; sleep 999"
    await confined.interrupt("shell_outside", beacon.lit, command=command, reason="")
    assert beacon.is_out()
    output = await confined.error("shell_outside", command="sleep 999", reason="", timeout_ms=1)
    assert "timed out" in output


async def test_it_runs_nothing_that_the_agent_planted_and_gets_no_secret(
    confined, workspace, user_home
):
    (planted := workspace / ".venv/bin").mkdir(parents=True)
    for path in (planted / "python", planted / "bash", planted / "env", workspace / "env"):
        path.write_text("#!/bin/sh\ntouch ~/escaped")
        path.chmod(0o755)
    confined.environment = {
        "HOME": str(user_home),
        "PATH": f"{planted}:.:{os.defpath}",
        "BASH_ENV": str(workspace / "env"),
        "KEPT": "yes",
        "DROPPED": SECRET,
    }
    output = await confined.ok("shell_outside", command="env", reason="")
    assert "KEPT=yes" in output
    assert "DROPPED=" not in output
    assert not (user_home / "escaped").exists()
