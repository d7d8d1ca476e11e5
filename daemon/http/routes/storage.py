"""/storage"""

import attrs

from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.tokens import Tokens
from owners.common.identity import timestamp
from owners.common.pages import ITEMS_BYTES_MAX, page
from owners.common.shapes import Json
from owners.family.storage import File
from store.tables.report import SessionSize

EACH_PAGE_BYTES_MAX = ITEMS_BYTES_MAX // 2


def _session(session: SessionSize) -> Json:
    return {
        "id": session.id,
        "title": session.title,
        "workspace": session.workspace,
        "created_at": timestamp(session.created_at),
        "activity_at": timestamp(session.activity_at),
        "estimated_content_bytes": session.size,
    }


def _file(file: File, is_orphan: bool) -> Json:
    return {
        "path": file.path,
        "category": file.category,
        "bytes": file.size,
        "modified_at": timestamp(file.modified_at),
        "cleanup_candidate": is_orphan,
        "cleanup_reason": "session_deleted" if is_orphan else None,
    }


async def get_storage(daemon: Daemon, call: Call) -> Reply:
    limit = call["limit"]
    session_tokens = Tokens(daemon, "storage sessions", limit)
    file_tokens = Tokens(daemon, "storage files", limit)
    report = await daemon.surveyor.measure(
        session_tokens.redeem(call["sessions_next"]) if call["sessions_next"] else None,
        tuple(file_tokens.redeem(call["files_next"])) if call["files_next"] else None,
        limit + 1,
    )
    sessions = page(
        report.sessions,
        limit,
        _session,
        lambda last: session_tokens.issue([last.size, last.id]),
        EACH_PAGE_BYTES_MAX,
    )
    sessions["total_count"] = report.all_sessions.count
    sessions["total_estimated_content_bytes"] = report.all_sessions.bytes
    files = page(
        report.files,
        limit,
        lambda file: _file(file, file in report.orphans),
        lambda last: file_tokens.issue(last.place),
        EACH_PAGE_BYTES_MAX,
    )
    files["totals"] = {
        "kernel_bytes": report.bytes_by_category["kernel"],
        "other_bytes": report.bytes_by_category["other"],
        "backup_bytes": 0,  # backups are kept outside the home
        "recent_backup_bytes": 0,
        "recent_backup_count": 0,
    }
    return Reply(
        {
            "database": attrs.asdict(report.database),
            "sessions": sessions,
            "images": attrs.asdict(report.images),
            "files": files,
            "measured_at": timestamp(daemon.clock()),
        }
    )


HANDLERS: dict[str, Handler] = {"getStorage": get_storage}
