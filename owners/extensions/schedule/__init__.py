"""Prompts that a session is sent later, once or again and again."""

from collections.abc import Callable, Mapping, Sequence

import trio
from attrs import asdict, frozen

from owners.common import forms, pages
from owners.common.refusal import Refusal
from owners.common.shapes import Json
from owners.common.text import one_line
from owners.extensions.schedule import jobs
from owners.extensions.schedule.clock import Clock
from owners.extensions.schedule.jobs import JOBS_PER_SESSION_MAX, KINDS, Job
from owners.family.extensions import (
    NOT_REQUESTED,
    Agent,
    Caller,
    Extension,
    Handler,
    Host,
    Request,
    Response,
)
from owners.runtime.composition.features import THIS_SESSION, Feature, http_command
from owners.session.records.change import require_session
from owners.tools.declaration import BadArguments, Tool, ToolResult, Toolset, argument
from store.crash import Boundary
from store.database import Db

PROMPT_SHOWN_CHARS_MAX = 60

EDIT = Boundary("schedule.edit")
TOOLS = Toolset[tuple["Schedule", Agent]]()

_LIST = forms.operation("listSchedule", f"GET {jobs.URL}", query=THIS_SESSION)


def _session_id(named: Mapping[str, str], caller: Caller) -> str:
    """An agent reaches only its own session, since another may have a freer policy."""
    return caller.session_id if isinstance(caller, Agent) else named["session_id"]


def _require(db: Db, request: Request, caller: Caller) -> Job:
    job = jobs.find(db, request["job_id"])
    if job is None or caller not in ("human", Agent(job.session_id)):
        detail = "No job has this ID. One that runs once is gone when it has. List the jobs."
        raise Refusal("missing", "schedule_not_found", detail)
    request.require_match(job.etag)
    return job


def _change(job: Job) -> Json:
    return {"resource": jobs.resource(job), "notification": NOT_REQUESTED}


class Schedule(Extension):
    feature = Feature(
        "schedule",
        "Schedule",
        "Sends a session a prompt later, once or at an interval.",
        is_service=True,
        tool_names=TOOLS.names,
        commands=[http_command("schedule", "List this session's scheduled prompts.", _LIST)],
    )
    schema = jobs.SCHEMA

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._clock = Clock(host)

    def handlers(self) -> Mapping[str, Handler]:
        return {
            "listSchedule": self.list,
            "getSchedule": self.get,
            "createSchedule": self.create,
            "patchSchedule": self.update,
            "deleteSchedule": self.delete,
        }

    def tools(self, agent: Agent) -> Sequence[Tool]:
        return TOOLS.bind((self, agent))

    async def run(self) -> None:
        await self._clock.run()

    async def list(self, request: Request, caller: Caller) -> Response:
        session_id, limit = _session_id(request.parameters, caller), request["limit"]

        def read(db: Db) -> Json:
            require_session(db, session_id)
            return pages.described_page(
                jobs.after(db, session_id, request.after, limit + 1),
                limit,
                jobs.row,
                lambda job: request.token_for(job.id),
                jobs.descriptor(db, session_id),
            )

        return Response(await self.host.ledger.read(read))

    async def get(self, request: Request, caller: Caller) -> Response:
        job = await self.host.ledger.read(lambda db: _require(db, request, caller))
        return Response(jobs.value(job), etag=job.etag)

    async def create(self, request: Request, caller: Caller) -> Response:
        session_id, given = _session_id(request.body, caller), self._given(request, caller)
        job = await self._commit(lambda db: jobs.add(db, session_id, given, self.host.clock()))
        return Response(change := _change(job), location=change["resource"]["url"])

    async def update(self, request: Request, caller: Caller) -> Response:
        given = self._given(request, caller)

        def edit(db: Db) -> Job:
            job, now = _require(db, request, caller), self.host.clock()
            return jobs.replace(db, job, jobs.edited(job, given, now), now)

        return Response(_change(await self._commit(edit)))

    async def delete(self, request: Request, caller: Caller) -> Response:
        job = await self._commit(lambda db: jobs.remove(db, _require(db, request, caller)))
        return Response({"id": job.id, "notification": NOT_REQUESTED})

    def _given(self, request: Request, caller: Caller) -> Json:
        given: Json = request.body | {"by_agent": isinstance(caller, Agent)}
        if given["by_agent"] and "prompt" in given:
            given["prompt"] = self.host.redact(given["prompt"])
        return given

    async def _commit(self, edit: Callable[[Db], Job]) -> Job:
        try:
            job = await self.host.ledger.write(EDIT, edit)
        finally:
            self._clock.wake()  # a commit that reported an error may be there even so
        self.host.changed(jobs.url(job.session_id), lambda session: session.id == job.session_id)
        return job


@TOOLS.declare(
    "schedule",
    "Send yourself a prompt later, once or repeatedly. It survives restarts.",
    "unknown",
    "changes",
    harmless_actions=("list", "get"),
)
@frozen
class ScheduleTool:
    """Each action is the handler of that name."""

    action: str = argument(enum=["list", "get", "create", "update", "delete"])
    id: int | None = None
    prompt: str | None = None
    kind: str | None = argument("A heartbeat is skipped if you are busy", default=None, enum=KINDS)
    delay_seconds: int | None = None
    every_seconds: int | None = None

    async def run(self, context: tuple[Schedule, Agent], stop: trio.Event) -> ToolResult:
        schedule, agent = context

        def line(job: Json) -> str:  # redacted first, since a cut could hide a secret
            prompt = one_line(schedule.host.redact(job["prompt"]), PROMPT_SHOWN_CHARS_MAX)
            return f"{_heading(job)} {prompt}"

        if self.id is None and self.action not in ("list", "create"):
            raise BadArguments(f"To {self.action} a job, give its `id`.")
        request = Request({"job_id": str(self.id), "limit": JOBS_PER_SESSION_MAX}, self._body())
        reply = (await getattr(schedule, self.action)(request, agent)).body
        match self.action:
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

    def _body(self) -> Json:
        """A model cannot send a null, and means no repeating job to run at once as well."""
        body = asdict(self, filter=lambda f, v: v is not None and f.name not in ("action", "id"))
        if self.kind == "once":
            return {"every_seconds": None} | body
        if self.action == "create" and self.every_seconds is not None:
            return {"kind": "recurring", "delay_seconds": self.every_seconds} | body
        return body


def _heading(job: Json) -> str:
    rhythm = f" every {job['every_seconds']} s" if job["every_seconds"] else ""
    return f"{job['id']} [{job['kind']}{rhythm}, next at {job['next_at']}]"
