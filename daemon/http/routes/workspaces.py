"""/workspaces"""

import attrs

from daemon.http.call import Call, Daemon, Reply, Tokens
from daemon.http.projections import plain
from owners.common.pages import ITEMS_BYTES_MAX, page
from owners.common.shapes import Json, size
from owners.session import views
from owners.workspace.browsing import Preview
from owners.workspace.repository import GitFacts, JJFacts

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


def _repository(facts: GitFacts | JJFacts | None) -> Json | None:
    match facts:
        case GitFacts():
            return {"kind": "git", **plain(facts)}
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
    found = await daemon.workspaces.recent(tokens.redeem(call["next"]), limit + 1)
    return page(
        found,
        limit,
        lambda each: plain(each, "first_id"),
        lambda last: tokens.issue([last.activity_at, last.first_id]),
    )


async def _list_folder(daemon: Daemon, call: Call) -> Json:
    location, limit = call["location"], call["limit"]
    tokens = Tokens(daemon, "folder", location, call["include"], limit)
    listing, preview = await daemon.workspaces.browse(
        location, tokens.redeem(call["next"], ""), limit + 1, with_preview=bool(call["include"])
    )
    view: Json = {
        "directory": listing.directory,
        "parent": listing.parent,
        "home": listing.home,
        "host": None,
    }
    if preview:
        view["preview"] = _preview(preview)
    room = ITEMS_BYTES_MAX - size(view)
    return view | page(listing.children, limit, plain, lambda last: tokens.issue(last.name), room)


async def get_workspaces(daemon: Daemon, call: Call) -> Reply:
    return Reply(await (_list_folder if call["location"] else _list_recent)(daemon, call))
