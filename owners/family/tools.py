"""The tools with which an agent hands work to children, and talks to its relatives."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import trio
from attrs import astuple, frozen

from owners.common.identity import new_id
from owners.common.refusal import Refusal, invalid
from owners.common.shapes import Json
from owners.family.creation import DEPTH_MAX, OPEN_CHILDREN_MAX, ChildSession, Order
from owners.family.deletion import Close
from owners.session.actor.messages import Recall
from owners.session.actor.surroundings import Caller
from owners.tools.declaration import OUTPUT_BYTES_MAX, Intent, Tool, ToolResult, argument
from store.database import Db, StorageError
from store.tables import conversation, families, inbox
from store.tables.conversation import Mail, Session

if TYPE_CHECKING:
    from owners.family.handle import Family

NAME_CHARS_MAX = 100
MODEL_CHARS_MAX = 512
TASK_CHARS_MAX = 32768
WAIT_MS_DEFAULT = 1_800_000
WAIT_MS_MAX = 86_400_000


@frozen
class Spawn:
    name: str
    task: str
    model: str | None = argument("Default: yours", default=None)


@frozen
class Wait:
    name: str
    timeout_ms: int = argument(default=WAIT_MS_DEFAULT, minimum=1, maximum=WAIT_MS_MAX)


@frozen
class Tell:
    to: str = argument("A child's or sibling's name, or \"parent\"")
    text: str = argument()
    interim: bool = argument("To your parent: this is not your result yet", default=False)


@frozen
class Named:
    name: str


@frozen
class Nothing:
    pass


def _pick(sessions: list[Session], name: str) -> Session | None:
    """A closed child's name is free again, so the newest of that name is meant."""
    return next((s for s in reversed(sessions) if name in (s.address, s.id)), None)


def _child(db: Db, parent_id: str, name: str) -> Session:
    if child := _pick(families.children(db, parent_id), name):
        return child
    raise invalid("You have no child of that name. list_agents shows those that you have.")


def _relative(db: Db, own_id: str, name: str) -> str:
    parent_id = conversation.get_session(db, own_id).parent_id
    if parent_id and name in ("parent", parent_id):
        return parent_id
    siblings = [s for s in families.children(db, parent_id) if s.id != own_id] if parent_id else []
    if relative := _pick([*siblings, *families.children(db, own_id)], name):
        return relative.id
    raise invalid("You have no parent, child or sibling of that name.")


def _outcome(db: Db, parent_id: str, name: str) -> tuple[Mail | None, str] | None:
    """The result of the child's latest work, read or unread. None while it still owes one."""
    child = _child(db, parent_id, name)
    if child.owes_result:
        return None
    mail = child.result
    letter = mail and (inbox.find(db, mail.id) or conversation.find_letter(db, parent_id, mail.id))
    if letter:
        return mail, letter.text
    return None, "It was cancelled or closed, and left no result."


def _state(child: Session, status: Json) -> str:
    if child.closed:
        return "closed"
    if reason := status["blocking_reason"]:
        return f"held up: {reason['detail']}"
    return "working" if child.owes_result or status["run_id"] else "idle"


class AgentTools:
    def __init__(self, family: "Family", caller: Caller) -> None:
        self._family, self._caller, self._own_id = family, caller, caller.session_id

    def tools(self) -> list[Tool]:
        spawn = (
            "Start a child agent in this workspace, and return at once. It sees only `task`, and "
            "its result comes to you as a message. For independent parts of a large job. "
            f"At most {OPEN_CHILDREN_MAX} open children, nested {DEPTH_MAX} deep."
        )
        wait = (
            "Wait for a child's result, and return it. In a cell, gather several, and raise the "
            "cell's own timeout_ms."
        )
        tell = "Send an agent a message. One to your parent counts as your result."
        return [
            _tool("spawn_agent", spawn, "unknown", Spawn, self._spawn),
            _tool("wait_agent", wait, "read", Wait, self._wait),
            _tool("list_agents", "List your children.", "list", Nothing, self._list),
            _tool("message_agent", tell, "unknown", Tell, self._tell),
            _tool("cancel_agent", "Stop a child's current work.", "unknown", Named, self._cancel),
            _tool(
                "close_agent", "End a child and its own for good.", "unknown", Named, self._close
            ),
        ]

    async def _find_child(self, name: str) -> Session:
        return await self._family.ledger.read(lambda db: _child(db, self._own_id, name))

    async def _spawn(self, given: Spawn, stop: trio.Event) -> ToolResult:
        given = Spawn(*(self._family.redact(text or "") for text in astuple(given)))
        if not (0 < len(given.name) <= NAME_CHARS_MAX and given.name.isprintable()):
            raise invalid(f"A name is one line of 1 to {NAME_CHARS_MAX} characters.")
        if len(given.task) > TASK_CHARS_MAX:
            raise invalid(f"A task is {TASK_CHARS_MAX} characters at most. Put more in a file.")
        if len(given.model or "") > MODEL_CHARS_MAX:
            raise invalid("No model has so long a name.")
        if given.model and await self._family.escapes_budget(self._own_id, given.model):
            raise invalid("That model has no known price, and you have a budget. Omit `model`.")
        intent = ChildSession(
            "child", self._own_id, given.name, given.name, new_id(), given.task, given.model or None
        )
        decision = await self._family.create(Order(new_id(), intent, by_parent=True))
        if decision.problem:
            raise Refusal.repeating(decision.problem)
        return ToolResult("ok", f"Started {given.name}, {decision.id}.")

    async def _wait(self, given: Wait, stop: trio.Event) -> ToolResult:
        async def until_stopped() -> None:
            await stop.wait()
            waiting.cancel_scope.cancel()

        result = None
        async with trio.open_nursery() as waiting:
            waiting.cancel_scope.relative_deadline = given.timeout_ms / 1000
            waiting.start_soon(until_stopped)
            result = await _explaining(self._collect(given.name))
            waiting.cancel_scope.cancel()
        unfinished = f"{given.name} is still working. Its result will come as a message."
        return result or ToolResult("interrupted" if stop.is_set() else "error", unfinished)

    async def _collect(self, name: str) -> ToolResult:
        while True:
            news = self._caller.news
            if found := await self._family.ledger.read(lambda db: _outcome(db, self._own_id, name)):
                break
            await news.wait()
        mail, text = found
        if mail is None or mail.reports_failure:
            return ToolResult("error", f"{name}: {text}")
        if len(text.encode()) <= OUTPUT_BYTES_MAX:  # so the model is not shown it a second time
            self._caller.letters_read |= {mail.id}
        return ToolResult("ok", text)

    async def _list(self, given: Nothing, stop: trio.Event) -> ToolResult:
        children = await self._family.ledger.read(lambda db: families.children(db, self._own_id))
        lines = [
            f"{child.address}, {child.id}: {_state(child, self._family.summary(child)['status'])}"
            for child in children
        ]
        return ToolResult("ok", "\n".join(lines) or "You have no children.")

    async def _tell(self, given: Tell, stop: trio.Event) -> ToolResult:
        receiver_id = await self._family.ledger.read(
            lambda db: _relative(db, self._own_id, given.to)
        )
        await self._family.send(
            self._own_id, receiver_id, self._family.redact(given.text), interim=given.interim
        )
        return ToolResult("ok", "Sent.")

    async def _cancel(self, given: Named, stop: trio.Event) -> ToolResult:
        await self._family.ask((await self._find_child(given.name)).id, Recall())
        self._caller.alert()  # a cell may be waiting for it
        return ToolResult("ok", f"Cancelled {given.name}. Send it a message to give it new work.")

    async def _close(self, given: Named, stop: trio.Event) -> ToolResult:
        await self._family.mailbox.ask(Close((await self._find_child(given.name)).id))
        self._caller.alert()
        return ToolResult("ok", f"Closed {given.name}. Its history is kept.")


async def _explaining(work: Awaitable[ToolResult]) -> ToolResult:
    try:
        return await work
    except (Refusal, StorageError) as refusal:
        return ToolResult("error", str(refusal))


def _tool(
    name: str,
    description: str,
    intent: Intent,
    arguments: type[Any],
    handler: Callable[[Any, trio.Event], Awaitable[ToolResult]],
) -> Tool:
    """A child is bound by its parent's policy, so none of these needs an approval."""
    return Tool(name, description, intent, arguments, handler, "harmless")
