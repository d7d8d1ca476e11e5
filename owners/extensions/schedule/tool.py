"""The model's way to the handlers, in few words each way."""

from collections.abc import Callable, Mapping

import trio
from attrs import asdict, frozen

from owners.common.shapes import Json
from owners.common.text import one_line
from owners.extensions.schedule.jobs import JOBS_PER_SESSION_MAX, KINDS
from owners.family.extensions import Agent, Handler, Request
from owners.tools.declaration import BadArguments, Tool, ToolResult, argument

PROMPT_CHARS_MAX = 60

_OPERATIONS = {
    "list": "listSchedule",
    "get": "getSchedule",
    "create": "createSchedule",
    "update": "patchSchedule",
    "delete": "deleteSchedule",
}


@frozen
class Arguments:
    action: str = argument(enum=list(_OPERATIONS))
    id: int | None = None
    prompt: str | None = None
    kind: str | None = argument("A heartbeat is skipped if you are busy", default=None, enum=KINDS)
    delay_seconds: int | None = None
    every_seconds: int | None = None


def _body(given: Arguments) -> Json:
    """A model cannot send a null, and means no repeating job to run at once as well."""
    body = asdict(given, filter=lambda f, v: v is not None and f.name not in ("action", "id"))
    if given.kind == "once":
        return {"every_seconds": None} | body
    if given.action == "create" and given.every_seconds is not None:
        return {"kind": "recurring", "delay_seconds": given.every_seconds} | body
    return body


def _heading(job: Json) -> str:
    rhythm = f" every {job['every_seconds']} s" if job["every_seconds"] else ""
    return f"{job['id']} [{job['kind']}{rhythm}, next at {job['next_at']}]"


def schedule_tool(
    handlers: Mapping[str, Handler], agent: Agent, redact: Callable[[str], str]
) -> Tool:
    def line(job: Json) -> str:  # redacted first, since a cut could hide a secret
        return f"{_heading(job)} {one_line(redact(job['prompt']), PROMPT_CHARS_MAX)}"

    async def handler(given: Arguments, stop: trio.Event) -> ToolResult:
        if given.id is None and given.action not in ("list", "create"):
            raise BadArguments(f"To {given.action} a job, give its `id`.")
        request = Request({"job_id": str(given.id), "limit": JOBS_PER_SESSION_MAX}, _body(given))
        reply = (await handlers[_OPERATIONS[given.action]](request, agent)).body
        match given.action:
            case "list":
                lines = [line(each["value"]) for each in reply["items"]]
                if reply["next"]:
                    lines.append("[There are more, which did not fit.]")
                return ToolResult("ok", "\n".join(lines) or "Nothing is scheduled.")
            case "get":
                return ToolResult("ok", f"{_heading(reply)}\n{reply['prompt']}")
            case "delete":
                return ToolResult("ok", f"Deleted job {reply['id']}.")
        return ToolResult("ok", line(reply["resource"]["value"]))

    description = "Send yourself a prompt later, once or repeatedly. It survives restarts."
    return Tool("schedule", description, "unknown", Arguments, handler, "changes", ("list", "get"))
