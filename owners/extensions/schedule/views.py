"""Scheduled jobs as a client sees them."""

from urllib.parse import urlencode

from owners.common import forms
from owners.common.identity import timestamp
from owners.common.shapes import Json
from owners.common.text import one_line
from owners.extensions.schedule.jobs import INTERVAL_SECONDS_MIN, KINDS, WAIT_SECONDS_MAX, Job

JOBS = "/extensions/schedule/jobs"
ROW_CHARS_MAX = 160


def url(session_id: str) -> str:
    return f"{JOBS}?{urlencode({'session_id': session_id})}"


def value(job: Job) -> Json:
    return {
        "id": job.id,
        "session_id": job.session_id,
        "kind": job.kind,
        "prompt": job.prompt,
        "next_at": timestamp(job.next_at),
        "every_seconds": job.every_seconds,
        "revision": str(job.revision),
        "created_at": timestamp(job.created_at),
        "updated_at": timestamp(job.updated_at),
    }


def resource(job: Job) -> Json:
    return {"url": f"{JOBS}/{job.id}", "etag": job.etag, "value": value(job)}


def row(job: Job) -> Json:
    rhythm = f", then every {job.every_seconds} s" if job.every_seconds else ""
    return {
        "id": job.id,
        "text": one_line(job.prompt, ROW_CHARS_MAX),
        "badge": job.kind,
        "tone": "plain",
        "detail": f"At {timestamp(job.next_at)}{rhythm}",
        "resource": resource(job),
    }


def _on_row(operation_id: str, method: str) -> Json:
    return forms.operation(
        operation_id,
        f"{method} {JOBS}/{{job_id}}",
        path={"job_id": forms.pointer("row", "/id")},
        headers={"If-Match": forms.pointer("row", "/resource/etag")},
    )


def _seconds(name: str, label: str, minimum: int) -> Json:
    return forms.form_field(name, label, type="integer", minimum=minimum, maximum=WAIT_SECONDS_MAX)


def _actions(session_id: str) -> list[Json]:
    create = forms.operation(
        "createSchedule", f"POST {JOBS}", body={"/session_id": forms.literal(session_id)}
    )
    prompt = forms.form_field("prompt", "Prompt", required=True)
    kind = forms.form_field("kind", "Kind", required=True, default="once", choices=KINDS)
    delay = _seconds("delay_seconds", "Seconds until it runs", 0)
    every = _seconds("every_seconds", "Seconds between runs", INTERVAL_SECONDS_MIN)
    patch, delete = _on_row("patchSchedule", "PATCH"), _on_row("deleteSchedule", "DELETE")
    return [
        forms.action("add", create | {"success_status": 201}, prompt, kind, delay, every),
        forms.action("edit", patch, forms.prefilled(prompt), delay, every),
        forms.action("delete", delete, confirmation="Delete this job?"),
    ]


def descriptor(session_id: str, count: int) -> Json:
    return {
        "title": "Schedule",
        "summary": f"{count} scheduled",
        "empty_state": "Nothing is scheduled for this session.",
        "glance": None,
        "actions": _actions(session_id),
    }
