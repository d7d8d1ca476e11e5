"""Scheduled jobs: their table, the rules that every change keeps, and how a client sees them."""

from urllib.parse import urlencode

from attrs import asdict, evolve, frozen

from owners.common import forms
from owners.common.identity import timestamp
from owners.common.refusal import Refusal, closed, invalid
from owners.common.shapes import Json
from owners.common.text import one_line
from owners.session.records.change import require_session
from store import rows
from store.database import Db
from store.migrations import Schema

PROMPT_BYTES_MAX = 4096
INTERVAL_SECONDS_MIN = 60
WAIT_SECONDS_MAX = 365 * 24 * 3600
JOBS_PER_SESSION_MAX = 100
ROW_CHARS_MAX = 160

URL = "/extensions/schedule/jobs"
KINDS = ("once", "recurring", "heartbeat")
_SETTABLE = ("kind", "prompt", "every_seconds", "by_agent")

SCHEMA = Schema(
    "schedule",
    [
        [
            # An ID is a small number, since people and models type it. None is ever used again.
            """CREATE TABLE schedule_jobs (
                id INTEGER PRIMARY KEY AUTOINCREMENT,
                session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
                kind TEXT NOT NULL, every_seconds INTEGER,
                next_at INTEGER NOT NULL, armed_at INTEGER NOT NULL, letter_id TEXT,
                revision INTEGER NOT NULL, created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL,
                by_agent INTEGER NOT NULL, prompt TEXT NOT NULL
            )""",
            "CREATE INDEX schedule_by_session ON schedule_jobs (session_id)",
            "CREATE INDEX schedule_by_time ON schedule_jobs (next_at)",
            "CREATE INDEX schedule_by_arming ON schedule_jobs (armed_at)",
        ]
    ],
)


@frozen
class Job:
    id: str
    session_id: str
    created_at: int
    updated_at: int
    next_at: int
    armed_at: int
    """When `next_at` was chosen. If that is in the future, the clock has been set back."""
    kind: str = "once"
    prompt: str = ""
    every_seconds: int | None = None
    letter_id: str | None = None
    """The last prompt that it queued."""
    revision: int = 1
    by_agent: bool = False
    """Whether the last to write it was the agent, and not a person."""

    @property
    def etag(self) -> str:
        return f'"schedule-{self.id}-{self.revision}"'


def edited(job: Job, given: Json, now: int) -> Job:
    job = evolve(job, **{name: given[name] for name in _SETTABLE if name in given})
    if job.kind not in KINDS:
        raise invalid(f"The kind must be one of: {', '.join(KINDS)}.")
    if not job.prompt.strip() or len(job.prompt.encode()) > PROMPT_BYTES_MAX:
        raise invalid(f"Give a prompt of 1 to {PROMPT_BYTES_MAX} bytes. It can name a file.")
    if job.kind == "once":
        if job.every_seconds is not None:
            raise invalid("A job that runs once has no every_seconds. Drop it, or change the kind.")
    elif not INTERVAL_SECONDS_MIN <= (job.every_seconds or 0) <= WAIT_SECONDS_MAX:
        bounds = f"from {INTERVAL_SECONDS_MIN} to {WAIT_SECONDS_MAX}"
        raise invalid(f"A {job.kind} job needs every_seconds, {bounds}.")
    if (delay := given.get("delay_seconds")) is None:
        return job
    if not 0 <= delay <= WAIT_SECONDS_MAX:
        raise invalid(f"delay_seconds must be from 0 to {WAIT_SECONDS_MAX}.")
    return evolve(job, next_at=now + int(delay) * 1000, armed_at=now)


def find(db: Db, job_id: str) -> Job | None:
    return rows.select_one(db, Job, "SELECT * FROM schedule_jobs WHERE id = ?", [job_id])


def after(db: Db, session_id: str, job_id: str | None, limit: int) -> list[Job]:
    sql = "SELECT * FROM schedule_jobs WHERE session_id = ? AND id > ? ORDER BY id LIMIT ?"
    return rows.select(db, Job, sql, [session_id, job_id or 0, limit])


def count(db: Db, session_id: str) -> int:
    sql = "SELECT count(*) FROM schedule_jobs WHERE session_id = ?"
    return int(db.execute(sql, [session_id]).fetchone()[0])


def needing_attention(db: Db, now: int) -> dict[str, str]:
    """By ID, the session of each job that is due, or that the clock has gone back on."""
    sql = """SELECT id, session_id FROM schedule_jobs WHERE next_at <= :now OR armed_at > :now
        ORDER BY +next_at, id"""  # the plus keeps SQLite from walking every job to save a sort
    return {str(id): session_id for id, session_id in db.execute(sql, {"now": now})}


def soonest_after(db: Db, now: int) -> int | None:
    sql = "SELECT min(next_at) FROM schedule_jobs WHERE next_at > ?"
    soonest: int | None = db.execute(sql, [now]).fetchone()[0]
    return soonest


def add(db: Db, session_id: str, given: Json, now: int) -> Job:
    job = edited(Job("", session_id, now, now, now, now), given, now)
    if require_session(db, session_id).closed:
        raise closed()
    if count(db, session_id) >= JOBS_PER_SESSION_MAX:
        detail = f"A session holds {JOBS_PER_SESSION_MAX} scheduled jobs. Delete one first."
        raise Refusal("conflict", "schedule_full", detail)
    rows.insert(db, "schedule_jobs", job, id=None)
    return evolve(job, id=str(db.execute("SELECT last_insert_rowid()").fetchone()[0]))


def replace(db: Db, old: Job, new: Job, now: int) -> Job:
    if new != old:
        new = evolve(new, revision=old.revision + 1, updated_at=now)
        rows.update(db, "schedule_jobs", old.id, **asdict(new, filter=lambda f, _: f.name != "id"))
    return new


def remove(db: Db, job: Job) -> Job:
    db.execute("DELETE FROM schedule_jobs WHERE id = ?", [job.id])
    return job


def url(session_id: str) -> str:
    return f"{URL}?{urlencode({'session_id': session_id})}"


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
    return {"url": f"{URL}/{job.id}", "etag": job.etag, "value": value(job)}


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


def _seconds(name: str, label: str, minimum: int) -> Json:
    return forms.form_field(name, label, type="integer", minimum=minimum, maximum=WAIT_SECONDS_MAX)


def descriptor(db: Db, session_id: str) -> Json:
    here = {"/session_id": forms.literal(session_id)}
    create = forms.operation("createSchedule", f"POST {URL}", body=here) | {"success_status": 201}
    on_row = {
        "path": {"job_id": forms.pointer("row", "/id")},
        "headers": {"If-Match": forms.pointer("row", "/resource/etag")},
    }
    patch = forms.operation("patchSchedule", f"PATCH {URL}/{{job_id}}", **on_row)
    delete = forms.operation("deleteSchedule", f"DELETE {URL}/{{job_id}}", **on_row)
    prompt = forms.form_field("prompt", "Prompt", required=True)
    kind = forms.form_field("kind", "Kind", required=True, default="once", choices=KINDS)
    delay = _seconds("delay_seconds", "Seconds until it runs", 0)
    every = _seconds("every_seconds", "Seconds between runs", INTERVAL_SECONDS_MIN)
    return {
        "title": "Schedule",
        "summary": f"{count(db, session_id)} scheduled",
        "empty_state": "Nothing is scheduled for this session.",
        "glance": None,
        "actions": [
            forms.action("add", create, prompt, kind, delay, every),
            forms.action("edit", patch, forms.prefilled(prompt), delay, every),
            forms.action("delete", delete, confirmation="Delete this job?"),
        ],
    }
