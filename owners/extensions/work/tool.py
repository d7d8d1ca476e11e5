"""The model's way to the handlers, in few words each way."""

from collections.abc import Callable, Mapping

import trio
from attrs import frozen

from owners.common.shapes import Json
from owners.common.text import one_line
from owners.extensions.work.items import STATUSES
from owners.family.extensions import Agent, Handler, Request
from owners.tools.declaration import BadArguments, Tool, ToolResult, argument

LISTED_MAX = 50
TITLE_CHARS_MAX = 120

_OPERATIONS = {
    "list": "listWork",
    "get": "getWork",
    "create": "createWork",
    "update": "patchWork",
    "delete": "deleteWork",
}


@frozen
class Arguments:
    action: str = argument(enum=list(_OPERATIONS))
    id: int | None = None
    title: str | None = None
    notes: str | None = None
    status: str | None = argument(default=None, enum=STATUSES)
    parent_id: int | None = None
    mine: bool | None = argument("Claim or release it", default=None)


def _body(given: Arguments, agent: Agent) -> Json:
    said = {name: getattr(given, name) for name in ("title", "notes", "status", "parent_id")}
    body: Json = {name: str(value) for name, value in said.items() if value is not None}
    if given.mine is not None:
        body |= {"session_id": agent.session_id if given.mine else None, "run_id": None}
    return body


def work_tool(handlers: Mapping[str, Handler], agent: Agent, redact: Callable[[str], str]) -> Tool:
    def line(item: Json, title_chars_max: int = TITLE_CHARS_MAX) -> str:
        facts = [item["status"]]
        if item["session_id"]:
            facts.append("yours" if item["session_id"] == agent.session_id else "claimed")
        if item["parent_id"]:
            facts.append(f"under {item['parent_id']}")
        title = one_line(redact(item["title"]), title_chars_max)  # a cut could hide a secret
        return f"{item['id']} [{', '.join(facts)}] {title}"

    async def handler(given: Arguments, stop: trio.Event) -> ToolResult:
        if given.id is None and given.action not in ("list", "create"):
            raise BadArguments(f"To {given.action} an item, give its `id`.")
        item_id = None if given.id is None else str(given.id)
        request = Request({"item_id": item_id, "limit": LISTED_MAX}, _body(given, agent))
        reply = (await handlers[_OPERATIONS[given.action]](request, agent)).body
        match given.action:
            case "list":
                lines = [line(each["value"]) for each in reply["items"]]
                if reply["next"]:
                    lines.append(f"[For more, list with id {reply['items'][-1]['value']['id']}.]")
                return ToolResult("ok", "\n".join(lines) or "No items.")
            case "get":
                whole = line(reply, len(reply["title"]))
                return ToolResult("ok", f"{whole}\n{reply['notes']}".strip())
            case "delete":
                return ToolResult("ok", f"Deleted item {reply['id']}.")
        return ToolResult("ok", line(reply["resource"]["value"]))

    description = "This workspace's lasting to-do list, shared with the user and other agents."
    return Tool("work", description, "unknown", Arguments, handler, "changes", ("list", "get"))
