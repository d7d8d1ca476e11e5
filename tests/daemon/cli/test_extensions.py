"""The commands `work`, `schedule` and `hook`."""

import json
import re
from datetime import datetime

from tests.support.api import Session
from tests.support.hooks import BASE, Hook, create_hook
from tests.support.model import obliging

SECRET = "a secret of my own making"


async def test_work_items_are_kept_for_the_current_folder(creche, api, session, elsewhere):
    item = await creche.json("work", "add", "Fix \x1b[2Jit", "--notes", "a\nb", "-s", session.id)
    part = await creche.json("work", "add", "A part", "--parent", item["id"])
    assert (item["session_id"], part["parent_id"]) == (session.id, item["id"])
    assert (await creche("work", "done", part["id"], "-C", str(elsewhere))).status == 1
    await creche("work", "done", part["id"])
    await creche("work", "edit", item["id"], "--status", "Blocked", "-s", "none")
    listed = await creche("work", "list")
    assert listed.out.split() == [item["id"], "blocked", "Fix", "\\x1b[2Jit", "a", "b"]
    assert "1 more" in listed.err
    assert (await creche("work", "remove", item["id"])).status == 1
    await creche("work", "remove", part["id"])
    assert [i["id"] for i in (await creche.json("work", "list", "--all"))["items"]] == [item["id"]]


async def test_a_job_gets_a_new_session_with_its_policy_and_environment(creche, api, model):
    model.script = obliging
    prompt = '@shell {"command": "echo $COLOUR"}'
    options = ("--in", "0", "--budget-steps", "5", "--json")
    added = await creche("schedule", "add", prompt, *options, COLOUR="teal")
    session = Session(api, json.loads(added.out)["session_id"])
    await session.until(lambda value: value["last_turn"])
    assert "teal" in model.requests[-1].messages[-1]["content"]
    assert (await api.get(f"{session.path}/policy"))["budget"] == {"steps": 5}


async def test_a_job_is_listed_edited_and_removed(creche, api, session):
    job = await creche.json("schedule", "add", "look", "--every", "2h", "-s", session.id)
    first, made = (datetime.fromisoformat(job[name]) for name in ("next_at", "created_at"))
    assert (job["kind"], (first - made).total_seconds()) == ("recurring", 7200)
    await creche("schedule", "edit", job["id"], "--heartbeat", "90s")
    assert "every 1m30s, if idle" in (await creche("schedule", "list")).out
    await creche("schedule", "edit", job["id"], "--once", "--prompt", "peek")
    (now,) = (await creche.json("schedule", "list", "-s", session.id))["jobs"]
    assert (now["kind"], now["prompt"], now["next_at"]) == ("once", "peek", job["next_at"])
    assert (await creche("schedule", "add", "look", "--every", "5s")).status == 2
    await creche("schedule", "remove", job["id"])
    assert await creche.json("schedule", "list") == {"jobs": []}


async def test_one_command_leads_from_a_webhook_to_an_approval(creche, api, model, workspace):
    await api.use_model(model.url, prices={"scripted": {"input": 1, "output": 1}})
    options = ("--github", "--ask", "--budget-usd", "5", "-i", "Mend the build.")
    made = await creche.json("hook", "add", "ci", *options)
    assert made["signature_header"] == "X-Hub-Signature-256"
    await (await model.asked("Mend the build.")).answer("I will.")
    delivery_id = await Hook(api, made, made["secret"]).deliver("it broke \x1b[2J")
    await (await model.asked()).call(("shell", {"command": "git push"}))
    await Session(api, made["session_id"]).until(lambda value: value["status"]["blocking_reason"])
    assert "1 | git push" in (await creche("approvals")).out
    assert re.search(f"{delivery_id} .* delivered", (await creche("hook", "deliveries", "ci")).out)
    payload = await creche("hook", "deliveries", "ci", delivery_id[:13])
    assert payload.out == "it broke \\x1b[2J\n"
    listed = (await creche("hook", "list")).out
    assert made["delivery_url"] in listed and made["secret"] not in listed


async def test_a_hook_is_rotated_disabled_and_removed(creche, api, session, model):
    model.script = obliging
    hook = await create_hook(session)
    rotated = await creche("hook", "rotate", "ci")
    assert (await hook.post("x")).status == 403
    hook.secret = re.search(r"secret +(\S+)", rotated.out)[1]
    await hook.deliver("x")
    own = await creche("hook", "rotate", hook.id[:13], "--secret-stdin", piped=SECRET.encode())
    hook.secret = SECRET
    await hook.deliver("y")
    assert SECRET not in own.out + own.err
    await creche("hook", "edit", "ci", "--disable", "--name", "old")
    assert (await hook.post("z")).status == 404
    await creche("hook", "allow-agent", session.id)
    assert (await api.get(f"{BASE}/permissions/{session.id}"))["agent_manage"]
    await creche("hook", "remove", "old")
    assert await creche.json("hook", "list") == {"hooks": []}


async def test_a_budget_in_dollars_that_would_stop_nothing_is_pointed_out(creche, api, model):
    options = ("schedule", "add", "look", "--in", "1d", "--budget-usd", "5")
    assert "no known price" in (await creche(*options)).err
    assert "no known price" not in (await creche(*options, "-m", "gpt-4o")).err


async def test_a_refused_hook_leaves_no_session(creche, api):
    added = await creche("hook", "add", "ci", "--secret-env", "MINE", MINE="short")
    assert added.status == 1 and "16 to" in added.err
    assert (await api.get("/sessions"))["items"] == []


async def test_a_name_that_two_hooks_have_removes_neither(creche, api, workspace):
    hooks = [await create_hook(await api.create(workspace)) for _ in range(2)]
    refused = await creche("hook", "remove", "ci")
    assert refused.status == 1 and all(hook.id in refused.err for hook in hooks)


async def test_a_run_shows_the_prompts_that_come_before_its_own(creche, api, session, model):
    hook = await create_hook(session)
    await session.send("first")
    await model.asked()
    await hook.deliver("it broke")
    await creche("schedule", "add", "look again", "--in", "0", "-s", session.id)
    seen = await session.read()
    run = await creche.start("run", "-s", session.id, "hi")
    await session.until(lambda value: value["pending_inputs"])
    model.script = obliging
    await session.interrupt(seen)
    await run.ended()
    assert "From the webhook ci:\n  it broke\n" in run.err
    assert "From the schedule:\n  look again\n" in run.err
