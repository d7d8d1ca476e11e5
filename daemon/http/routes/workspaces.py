"""/workspaces"""

import attrs

from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.tokens import Tokens
from owners.common.identity import timestamp
from owners.common.pages import ITEMS_BYTES_MAX, page
from owners.common.shapes import Json, size
from owners.session import views
from owners.workspace.browsing import Preview
from owners.workspace.listing import Child
from owners.workspace.repository import GitFacts, JJFacts
from store.tables import report
from store.tables.report import RecentWorkspace

_JJ_UNKNOWNS = dict.fromkeys(
    [
        "change_id",
        "revision",
        "description",
        "dirty",
        "conflicts",
        "changed",
        "touched_at",
        "bookmark",
    ]
)


def _recent(workspace: RecentWorkspace) -> Json:
    return {
        "location": workspace.location,
        "use_count": workspace.use_count,
        "activity_at": timestamp(workspace.activity_at),
    }


def _child(child: Child) -> Json:
    return attrs.asdict(child) | {"modified_at": timestamp(child.modified_at)}


def _repository(facts: GitFacts | JJFacts | None) -> Json | None:
    match facts:
        case GitFacts():
            return {"kind": "git", **attrs.asdict(facts), "touched_at": timestamp(facts.touched_at)}
        case JJFacts():
            return {"kind": "jj", "root": facts.root, **_JJ_UNKNOWNS}
        case None:
            return None


def _preview(preview: Preview) -> Json:
    return {
        "repository": _repository(preview.repository.facts),
        "repository_diagnostic": views.reason(preview.repository.diagnostic),
        "languages": [attrs.asdict(share) for share in preview.languages],
        "tree": [
            attrs.asdict(top.node)
            | {"children": [attrs.asdict(node) for node in top.children], "more": top.more}
            for top in preview.tree.tops
        ],
        "more": preview.tree.more,
    }


async def _list_recent(daemon: Daemon, call: Call) -> Json:
    call.refuse("include", when="unless you give a location")
    limit = call["limit"]
    tokens = Tokens(daemon, "recent workspaces", limit)
    after = tokens.redeem(call["next"]) if call["next"] else None
    found = await daemon.store.read(lambda db: report.recent_workspaces(db, after, limit + 1))
    return page(found, limit, _recent, lambda last: tokens.issue([last.activity_at, last.first_id]))


async def _list_folder(daemon: Daemon, call: Call) -> Json:
    location, limit = call["location"], call["limit"]
    tokens = Tokens(daemon, "folder", location, call["include"], limit)
    after = tokens.redeem(call["next"]) if call["next"] else ""
    listing = await daemon.browser.list_folder(location, after, limit + 1)
    view: Json = {
        "directory": listing.directory,
        "parent": listing.parent,
        "home": listing.home,
        "host": None,
    }
    if call["include"]:
        view["preview"] = _preview(await daemon.browser.preview(listing.directory))
    room = ITEMS_BYTES_MAX - size(view)
    return view | page(listing.children, limit, _child, lambda last: tokens.issue(last.name), room)


async def get_workspaces(daemon: Daemon, call: Call) -> Reply:
    return Reply(await (_list_folder if call["location"] else _list_recent)(daemon, call))


HANDLERS: dict[str, Handler] = {"getWorkspaces": get_workspaces}
