"""A to-do list for each workspace, which its people and its agents share."""

from collections.abc import Callable, Mapping, Sequence

from owners.common import forms, pages
from owners.common.refusal import Refusal, invalid
from owners.common.shapes import Json
from owners.common.text import one_line
from owners.extensions.work import items, views
from owners.extensions.work.items import Item
from owners.extensions.work.tool import work_tool
from owners.family.extensions import Agent, Caller, Extension, Handler, Request, Response
from owners.runtime.composition.features import Feature, http_command
from owners.session.records.change import require_session
from owners.tools.declaration import Tool
from store.crash import Boundary
from store.database import Db
from store.tables.conversation import Session

EDIT = Boundary("work.edit")

_LIST = forms.operation(
    "listWork", f"GET {views.ITEMS}", query={"workspace": forms.pointer("session", "/workspace")}
)


def _unchanged(db: Db, workspace: str, request: Request) -> Item:
    item = items.require(db, workspace, request["item_id"])
    request.require_match(item.etag)
    return item


class Work(Extension):
    feature = Feature(
        "work",
        "Work items",
        "Keeps a to-do list for each workspace, shared by its people and its agents.",
        is_service=True,
        tool_names=["work"],
        commands=[http_command("work", "List this workspace's work items.", _LIST)],
    )
    schema = items.SCHEMA

    def handlers(self) -> Mapping[str, Handler]:
        return {
            "listWork": self._list,
            "getWork": self._get,
            "createWork": self._create,
            "patchWork": self._patch,
            "deleteWork": self._delete,
        }

    def tools(self, agent: Agent) -> Sequence[Tool]:
        return [work_tool(self.handlers(), agent, self.host.redact)]

    def glance(self, db: Db, session: Session) -> Json | None:
        return views.glance(db, session.workspace)

    def forget_session(self, db: Db, session_id: str) -> None:
        items.release(db, session_id, self.host.clock())

    async def _list(self, request: Request, caller: Caller) -> Response:
        workspace, limit = await self._workspace_to_read(request, caller), request["limit"]

        def read(db: Db) -> Json:
            place = request.after
            if last_seen := request.parameters.get("item_id"):  # a model's page token
                place = items.require(db, workspace, last_seen).place
            return pages.described_page(
                items.after(db, workspace, place, limit + 1),
                limit,
                views.row,
                lambda item: request.token_for(item.place),
                views.descriptor(db, workspace),
            )

        page = await self.host.ledger.read(read)
        return Response(page | {"glance": glance} if (glance := page["page"]["glance"]) else page)

    async def _get(self, request: Request, caller: Caller) -> Response:
        workspace, item_id = await self._workspace_to_read(request, caller), request["item_id"]
        item = await self.host.ledger.read(lambda db: items.require(db, workspace, item_id))
        return Response(views.value(item), etag=item.etag)

    async def _create(self, request: Request, caller: Caller) -> Response:
        workspace, given = await self._workspace(request, caller), self._given(request, caller)
        item = await self._commit(lambda db: items.add(db, workspace, given, self.host.clock()))
        told = await self._notify(given, caller, "added", item)
        resource = views.resource(item)
        return Response({"resource": resource, "notification": told}, location=resource["url"])

    async def _patch(self, request: Request, caller: Caller) -> Response:
        workspace, given = await self._workspace(request, caller), self._given(request, caller)

        def edit(db: Db) -> Item:
            item = _unchanged(db, workspace, request)
            if given.get("parent_id", item.parent_id) != item.parent_id:
                raise invalid("An item keeps its parent. Create another under the new one.")
            return items.edit(db, item, given, self.host.clock())

        item = await self._commit(edit)
        told = await self._notify(given, caller, "changed", item)
        return Response({"resource": views.resource(item), "notification": told})

    async def _delete(self, request: Request, caller: Caller) -> Response:
        workspace = await self._workspace(request, caller)
        item = await self._commit(lambda db: items.remove(db, _unchanged(db, workspace, request)))
        told = await self._notify(request.parameters, caller, "deleted", item)
        return Response({"id": item.id, "notification": told})

    async def _workspace(self, request: Request, caller: Caller) -> str:
        read = self.host.ledger.read
        if isinstance(caller, Agent):
            return (await read(lambda db: require_session(db, caller.session_id))).active_workspace
        named: str = request["workspace"]
        try:
            return await self.host.resolve_workspace(named)
        except Refusal:
            if await read(lambda db: items.count(db, named)):  # items outlive their folder
                return named
            raise

    async def _workspace_to_read(self, request: Request, caller: Caller) -> str:
        try:
            return await self._workspace(request, caller)
        except Refusal as refusal:
            if refusal.problem.kind != "conflict":  # which the protocol keeps for writes
                raise
            raise Refusal("missing", refusal.problem.code, refusal.problem.detail) from None

    def _given(self, request: Request, caller: Caller) -> Json:
        if not isinstance(caller, Agent):
            return request.body
        texts = request.body.keys() & {"title", "notes"}
        return request.body | {name: self.host.redact(request.body[name]) for name in texts}

    async def _commit(self, job: Callable[[Db], Item]) -> Item:
        item = await self.host.ledger.write(EDIT, job)
        self.host.changed(views.url(item.workspace), lambda each: each.workspace == item.workspace)
        return item

    async def _notify(
        self, asked: Mapping[str, str], caller: Caller, verb: str, item: Item
    ) -> Json:
        session_id = asked.get("notify_session_id") if caller == "human" else None
        title = one_line(self.host.redact(item.title), views.ROW_CHARS_MAX)
        text = f"The user {verb} work item {item.id} of {item.workspace} [{item.status}]: {title}"
        return await self.host.notify(session_id, "work", text)
