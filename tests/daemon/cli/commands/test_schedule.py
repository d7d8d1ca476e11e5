"""`creche schedule`"""

import json
from datetime import datetime

from tests.support.api import Session
from tests.support.model import obliging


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


async def test_a_budget_in_dollars_that_would_stop_nothing_is_pointed_out(creche, api, model):
    options = ("schedule", "add", "look", "--in", "1d", "--budget-usd", "5")
    assert "no known price" in (await creche(*options)).err
    assert "no known price" not in (await creche(*options, "-m", "gpt-4o")).err
