"""Prompts that a session is sent later, once or again and again."""

from collections.abc import Callable, Mapping, Sequence

from owners.common import forms, pages
from owners.common.refusal import Refusal
from owners.common.shapes import Json
from owners.extensions.schedule import jobs, views
from owners.extensions.schedule.clock import Clock
from owners.extensions.schedule.jobs import Job
from owners.extensions.schedule.tool import schedule_tool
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
from owners.tools.declaration import Tool
from store.crash import Boundary
from store.database import Db

EDIT = Boundary("schedule.edit")

_LIST = forms.operation("listSchedule", f"GET {views.JOBS}", query=THIS_SESSION)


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
    return {"resource": views.resource(job), "notification": NOT_REQUESTED}


class Schedule(Extension):
    feature = Feature(
        "schedule",
        "Schedule",
        "Sends a session a prompt later, once or at an interval.",
        is_service=True,
        tool_names=["schedule"],
        commands=[http_command("schedule", "List this session's scheduled prompts.", _LIST)],
    )
    schema = jobs.SCHEMA

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._clock = Clock(host)

    def handlers(self) -> Mapping[str, Handler]:
        return {
            "listSchedule": self._list,
            "getSchedule": self._get,
            "createSchedule": self._create,
            "patchSchedule": self._patch,
            "deleteSchedule": self._delete,
        }

    def tools(self, agent: Agent) -> Sequence[Tool]:
        return [schedule_tool(self.handlers(), agent, self.host.redact)]

    async def run(self) -> None:
        await self._clock.run()

    async def _list(self, request: Request, caller: Caller) -> Response:
        session_id, limit = _session_id(request.parameters, caller), request["limit"]

        def read(db: Db) -> Json:
            require_session(db, session_id)
            return pages.described_page(
                jobs.after(db, session_id, request.after, limit + 1),
                limit,
                views.row,
                lambda job: request.token_for(job.id),
                views.descriptor(session_id, jobs.count(db, session_id)),
            )

        return Response(await self.host.ledger.read(read))

    async def _get(self, request: Request, caller: Caller) -> Response:
        job = await self.host.ledger.read(lambda db: _require(db, request, caller))
        return Response(views.value(job), etag=job.etag)

    async def _create(self, request: Request, caller: Caller) -> Response:
        session_id, given = _session_id(request.body, caller), self._given(request, caller)
        job = await self._commit(lambda db: jobs.add(db, session_id, given, self.host.clock()))
        return Response(change := _change(job), location=change["resource"]["url"])

    async def _patch(self, request: Request, caller: Caller) -> Response:
        given = self._given(request, caller)

        def edit(db: Db) -> Job:
            job, now = _require(db, request, caller), self.host.clock()
            return jobs.replace(db, job, jobs.edited(job, given, now), now)

        return Response(_change(await self._commit(edit)))

    async def _delete(self, request: Request, caller: Caller) -> Response:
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
        self.host.changed(views.url(job.session_id), lambda session: session.id == job.session_id)
        return job
