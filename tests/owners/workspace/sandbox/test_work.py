"""Everyday work goes through the sandbox."""

import shutil

import trio


async def test_a_jobs_pid_works_for_the_model_and_is_kept_from_clients(confined, beacon):
    started = await confined.ok("shell", command=f"{beacon.shell}; sleep 999", background=True)
    await beacon.lit()
    assert [job["pid"] for job in confined.kernel.view()["running_jobs"]] == [None]
    await confined.ok("shell", command=started.rpartition("stop it: ")[2])
    await confined.until(live_job_count=0)
    assert beacon.is_out()


async def test_a_cell_is_interrupted_and_upgraded_with_its_variables(confined, beacon):
    await confined.interrupt("python", beacon.lit, code=f"a = 1; {beacon.python}\nwhile True: pass")
    assert (await confined.kernel.upgrade(trio.Event())).state == "upgraded"
    assert await confined.ok("python", code="a") == "1\n"


async def test_a_workspace_that_is_made_again_gets_a_new_kernel(box, workspace, tmp_path):
    (hidden := tmp_path / "work").mkdir()
    for folder in (workspace, hidden):
        async with box.open(folder) as session:
            await session.ok("shell", command="true")
            shutil.rmtree(folder)
            folder.mkdir()
            assert "removed or replaced" in await session.error("shell", command="touch a")
            await session.ok("shell", command="touch a")
        assert (folder / "a").exists()
