"""/extensions/run: a session's background jobs."""

from daemon.http.call import Call, Daemon, Handler, Reply
from owners.common import forms
from owners.common.refusal import Refusal
from owners.common.shapes import Json
from owners.session.actor.messages import LendKernel

ROW_CHARS_MAX = 256


def _stop_action(session_id: str) -> Json:
    operation = forms.operation(
        "stopJob",
        "POST /extensions/run/sessions/{session_id}/jobs/{job_id}/stop",
        path={"session_id": forms.literal(session_id), "job_id": forms.pointer("row", "/id")},
    )
    return {
        "id": "stop",
        "label": "Stop",
        "keyboard_hint": None,
        "confirmation": "Stop this job, and all that it started?",
        "fields": [],
        "operation": operation,
    }


def _row(job: Json) -> Json:
    return {
        "id": job["id"],
        "text": job["command"][:ROW_CHARS_MAX],
        "badge": f"pid {job['pid']}" if job["pid"] else "sandboxed",
        "tone": "active",
        "detail": None,
        "resource": None,
    }


async def list_jobs(daemon: Daemon, call: Call) -> Reply:
    kernel = await daemon.family.ask(call["session_id"], LendKernel())
    jobs = kernel.view()["running_jobs"] or []  # one that is starting, or lost, has none
    page = {
        "title": "Background jobs",
        "summary": f"{len(jobs)} running",
        "empty_state": "No job is running.",
        "rows": [_row(job) for job in jobs],
        "glance": None,
        "actions": [_stop_action(call["session_id"])],
    }
    return Reply({"items": jobs, "live_job_count": len(jobs), "page": page})


async def stop_job(daemon: Daemon, call: Call) -> Reply:
    kernel = await daemon.family.ask(call["session_id"], LendKernel())
    match await kernel.stop_job(call["job_id"]):
        case "unknown":
            raise Refusal(404, "job_not_found", "No such job is running in this session.")
        case "unconfirmed":
            raise Refusal(503, "stop_unconfirmed", "The job may still be running. List the jobs.")
    return Reply({"stopped": call["job_id"]})


HANDLERS: dict[str, Handler] = {"listJobs": list_jobs, "stopJob": stop_job}
