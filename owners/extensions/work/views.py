"""Work items as a client sees them."""

from urllib.parse import urlencode

from attrs import asdict

from owners.common import forms
from owners.common.identity import timestamp
from owners.common.shapes import Json, size
from owners.common.text import one_line
from owners.extensions.work import items
from owners.extensions.work.items import Item
from store.database import Db

ITEMS = "/extensions/work/items"
ROW_CHARS_MAX = 160
GLANCE_ROWS_MAX = 12
GLANCE_BYTES_MAX = 8 * 1024

_TONES = {"active": "active", "blocked": "warning", "done": "success", "cancelled": "muted"}


def url(workspace: str, item_id: str | None = None) -> str:
    path = f"{ITEMS}/{item_id}" if item_id else ITEMS
    return f"{path}?{urlencode({'workspace': workspace}, safe='/')}"


def value(item: Item) -> Json:
    return asdict(item, filter=lambda field, _: field.name != "rank") | {
        "revision": str(item.revision),
        "created_at": timestamp(item.created_at),
        "updated_at": timestamp(item.updated_at),
    }


def resource(item: Item) -> Json:
    return {"url": url(item.workspace, item.id), "etag": item.etag, "value": value(item)}


def _bare_row(item: Item) -> Json:
    return {
        "id": item.id,
        "text": one_line(item.title, ROW_CHARS_MAX),
        "badge": item.status,
        "tone": _TONES.get(item.status, "plain"),
        "detail": None,
        "resource": None,
    }


def row(item: Item) -> Json:
    detail = one_line(item.notes, ROW_CHARS_MAX) or None
    return _bare_row(item) | {"detail": detail, "resource": resource(item)}


def glance(db: Db, workspace: str) -> Json | None:
    """The first of what is unfinished, if anything is."""
    first = items.after(db, workspace, None, GLANCE_ROWS_MAX)
    rows = [_bare_row(item) for item in first if item.rank < items.FINISHED_RANK]
    whole: Json = {"extension": "work", "title": "Work", "rows": rows, "url": url(workspace)}
    whole["data"] = {"unfinished": items.count(db, workspace, items.FINISHED_RANK)}
    while rows and size(whole) > GLANCE_BYTES_MAX:
        rows.pop()
    return whole if rows else None


def _actions(workspace: str) -> list[Json]:
    here = {"workspace": forms.literal(workspace)}

    def on_row(operation_id: str, method: str) -> Json:
        return forms.operation(
            operation_id,
            f"{method} {ITEMS}/{{item_id}}",
            path={"item_id": forms.pointer("row", "/id")},
            query=here,
            headers={"If-Match": forms.pointer("row", "/resource/etag")},
        )

    create = forms.operation("createWork", f"POST {ITEMS}", query=here) | {"success_status": 201}
    title = forms.form_field("title", "Title", required=True)
    notes = forms.form_field("notes", "Notes")
    status = forms.form_field("status", "Status", choices=items.STATUSES)
    return [
        forms.action("add", create, title, notes),
        forms.action(
            "edit", on_row("patchWork", "PATCH"), *map(forms.prefilled, (title, notes, status))
        ),
        forms.action("delete", on_row("deleteWork", "DELETE"), confirmation="Delete this item?"),
    ]


def descriptor(db: Db, workspace: str) -> Json:
    unfinished = items.count(db, workspace, items.FINISHED_RANK)
    return {
        "title": "Work",
        "summary": f"{unfinished} of {items.count(db, workspace)} unfinished",
        "empty_state": "This workspace has no work items.",
        "glance": glance(db, workspace),
        "actions": _actions(workspace),
    }
