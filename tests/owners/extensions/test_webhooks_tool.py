"""What an agent can do with its session's hooks."""

import json
import re

from tests.support.hooks import BASE, create_hook, set_agent_manage
from tests.support.model import obliging


async def use(session, action, **arguments):
    """The result of one call of the tool."""
    await session.idle()
    await session.settled(
        await session.send(f"@webhook {json.dumps(arguments | {'action': action})}")
    )
    return dict(await session.transcript())["tool_result"]


async def delivered(session, hook, payload):
    async with session.watch() as watch:
        delivery_id = await hook.deliver(payload)
        await watch.until("message", lambda data: data["entry"]["kind"] == "assistant")
    return delivery_id


async def test_without_the_grant_an_agent_reads_its_own_and_changes_nothing(session, model):
    model.script = obliging
    hook = await create_hook(session)
    delivery_id, before = await delivered(session, hook, "red"), await hook.read()
    assert f"ci: enabled, POST {hook.path}/deliveries" in await use(session, "list")
    assert re.fullmatch(f"{delivery_id} .* delivered", await use(session, "deliveries", name="ci"))
    read = await use(session, "read", name=delivery_id)
    assert "\n| red\n" in read and "not from your user" in read
    for action in ("create", "enable", "disable", "delete"):
        assert "agent_manage" in await use(session, action, name="ci")
    assert await hook.read() == before
    assert hook.secret not in str(await session.entries())


async def test_with_the_grant_it_manages_hooks_but_never_sees_a_secret(api, session, model):
    model.script = obliging
    await set_agent_manage(session, True)
    made = await use(session, "create", name="gh", header="X-Hub-Signature-256")
    (hook,) = (await api.get(f"{BASE}/hooks"))["items"]
    value = hook["configuration_resource"]["value"]
    assert (value["session_id"], value["signature_header"]) == (session.id, "X-Hub-Signature-256")
    assert value["id"] in made and "rotate" in made and not re.search("[0-9a-f]{64}", made)
    assert "name must be" in await use(session, "create", name="a b")
    assert "signature_header must be" in await use(session, "create", name="a", header="a: b")
    assert "needs `name`" in await use(session, "delete")
    await use(session, "disable", name="gh")
    assert "gh: disabled" in await use(session, "list")
    await use(session, "enable", name="gh")
    await set_agent_manage(session, False)
    assert "agent_manage" in await use(session, "delete", name="gh")
    assert "gh: enabled" in await use(session, "list")
    await set_agent_manage(session, True)
    await use(session, "delete", name="gh")
    assert (await api.get(f"{BASE}/hooks"))["items"] == []


async def test_neither_the_grant_nor_the_hooks_reach_a_child_or_a_fork(session, model):
    model.script = obliging
    await set_agent_manage(session, True)
    hook = await create_hook(session)
    delivery_id = await delivered(session, hook, "private")
    fork = await session.fork((await session.entries())[-1]["checkpoint_id"])
    for other in (fork, await session.spawn("child")):
        assert "agent_manage" in await use(other, "create", name="mine")
        await set_agent_manage(other, True)
        assert await use(other, "list") == "You have no hooks."
        assert "No delivery" in await use(other, "read", name=delivery_id)
        for action in ("deliveries", "delete"):
            assert "no hook" in await use(other, action, name=hook.id)
    assert len(await hook.deliveries()) == 1


async def test_a_long_payload_is_read_on_in_pages(api, session, model):
    text = "".join(f"é{number}," for number in range(9000))
    delivery_id = await (await create_hook(session)).deliver(text + api.record["token"])
    request = await model.asked()
    pages = [request.said("user")[0]]
    while more := re.search(r"from offset (\d+)", pages[-1]):
        arguments = {"action": "read", "name": delivery_id, "offset": int(more[1])}
        await request.call(("webhook", arguments))
        pages.append((request := await model.asked()).said("tool")[-1])
    whole = "".join(page.split("\n")[2].removeprefix("| ") for page in pages)
    assert len(pages) == 3 and whole == f"{text}[secret withheld by creche]"


async def test_the_tool_takes_little_of_the_prompt(session, model):
    await session.send("hello")
    tools = [tool["function"] for tool in (await model.asked()).body["tools"]]
    (tool,) = [tool for tool in tools if tool["name"] == "webhook"]
    assert len(json.dumps(tool, separators=(",", ":"))) <= 550
