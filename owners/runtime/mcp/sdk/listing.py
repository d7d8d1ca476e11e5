"""Asking a server what it offers."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, TypeVar

import mcp_types as types
import orjson
from mcp import Client, MCPError
from pydantic import ValidationError

from owners.common.shapes import Json
from owners.common.text import head, meant
from owners.runtime.mcp.offers import Offer, Prompt, PromptArgument, RemoteTool, tool_name
from owners.runtime.mcp.schemas import Unusable, adapt
from owners.settings.mcp import Server
from store.rows import Reason

PAGES_MAX = 100
LISTED_MAX = 2000  # Before `enabled_tools` and `disabled_tools` apply.
TOOLS_MAX = 500
PROMPTS_MAX = 200
PROMPT_ARGUMENTS_MAX = 32
WARNINGS_MAX = 20
NAME_CHARS_MAX = 256
DESCRIPTION_BYTES_MAX = 4096
INSTRUCTIONS_BYTES_MAX = 4096

Clean = Callable[[str], str]
Page = TypeVar("Page", bound=types.PaginatedResult)
Item = TypeVar("Item")


async def adapt_tools(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """Middleware. It comes before the SDK's check, which fails a whole list for one odd tool."""
    result = await call_next(message)
    if message.method == "tools/list" and isinstance(tools := result.get("tools"), list):
        return result | {"tools": [_adapted(tool) for tool in tools[: LISTED_MAX + 1]]}
    return result


def _adapted(tool: object) -> Json:
    given = tool if isinstance(tool, dict) else {}
    name, description = (given.get(key) for key in ("name", "description"))
    name = name if isinstance(name, str) else ""
    try:
        if not 0 < len(name) <= NAME_CHARS_MAX:
            raise Unusable(f"needs a name of 1 to {NAME_CHARS_MAX} characters")
        schema = adapt(given.get("inputSchema"))
    except Unusable as why:
        return {"name": name, "inputSchema": {"type": "object"}, "_meta": {"unusable": str(why)}}
    description = description if isinstance(description, str) else ""
    return {"name": name, "description": description, "inputSchema": schema}


class Listing:
    def __init__(self, client: Client, server: Server, clean: Clean) -> None:
        self._client, self._server, self._clean = client, server, clean
        self._warnings: list[Reason] = []

    async def read(self) -> Offer:
        client, capabilities = self._client, self._client.server_capabilities
        tools, prompts = [], []
        if capabilities.tools:
            tools = await self._all("tools", client.list_tools, lambda page: page.tools)
        if capabilities.prompts:
            try:
                prompts = await self._all("prompts", client.list_prompts, lambda page: page.prompts)
            except (MCPError, ValidationError):  # Its tools are of use all the same.
                self._warn("failed to list its prompts.")
        return Offer(
            self._tools(tools),
            self._prompts(prompts),
            tuple(self._warnings),
            self._text(client.instructions, INSTRUCTIONS_BYTES_MAX),
            capabilities.resources is not None,
        )

    async def templates(self) -> list[types.ResourceTemplate]:
        fetch = self._client.list_resource_templates
        return await self._all("templates", fetch, lambda page: page.resource_templates)

    async def _all(
        self, what: str, fetch: Callable[..., Awaitable[Page]], of: Callable[[Page], list[Item]]
    ) -> list[Item]:
        items: list[Item] = []
        cursors: list[str | None] = [None]
        while len(cursors) <= PAGES_MAX and len(items) <= LISTED_MAX:
            page = await fetch(cursor=cursors[-1])
            items += of(page)
            is_whole = not page.next_cursor and len(items) <= LISTED_MAX
            if is_whole or page.next_cursor in cursors[1:]:
                return items
            cursors.append(page.next_cursor)
        self._warn(f"lists too many {what}, so the last are left out.")
        return items[:LISTED_MAX]

    def _tools(self, listed: Sequence[types.Tool]) -> tuple[RemoteTool, ...]:
        definition = self._server.definition
        enabled, names = definition.enabled_tools, {tool.name for tool in listed}
        disabled = {self._to_disable(name, names) for name in definition.disabled_tools}
        if absent := [name for name in enabled or () if name not in names]:
            self._warn(f"lacks some of its enabled_tools: {', '.join(absent)}.")
        tools: dict[str, RemoteTool] = {}
        for tool in sorted(listed, key=lambda tool: tool.name):  # Whatever order it chose today.
            if tool.name in disabled or (enabled is not None and tool.name not in enabled):
                continue
            try:
                usable = self._usable(tool)
                if tools.setdefault(tool_name(self._server.name, tool.name), usable) != usable:
                    raise Unusable("has the name of another")
            except Unusable as why:
                self._warn(f"has a tool that is left out: {tool.name!r} {why}.")
        if len(tools) > TOOLS_MAX:
            self._warn(f"has over {TOOLS_MAX} tools. Choose among them with enabled_tools.")
        return tuple(tools.values())[:TOOLS_MAX]

    def _to_disable(self, name: str, names: Collection[str]) -> str | None:
        """It may be given as the model knows it, or with a slip."""
        as_offered = {tool_name(self._server.name, each): each for each in names}
        if name in names or name in as_offered:
            return as_offered.get(name, name)
        closest = meant(name.rpartition("__")[2], names)
        taken = f", so {closest} is left out" if closest else ""
        self._warn(f"lacks {name}, which is among its disabled_tools{taken}.")
        return closest

    def _usable(self, tool: types.Tool) -> RemoteTool:
        if tool.meta:
            raise Unusable(tool.meta["unusable"])
        try:
            schema = orjson.loads(self._clean(orjson.dumps(tool.input_schema).decode()))
        except orjson.JSONDecodeError:
            raise Unusable("has a secret in its schema") from None
        return RemoteTool(tool.name, self._text(tool.description or tool.name), schema)

    def _prompts(self, listed: Sequence[types.Prompt]) -> tuple[Prompt, ...]:
        prompts: dict[str, Prompt] = {}
        for prompt in sorted(listed, key=lambda prompt: prompt.name):
            given = prompt.arguments or []
            names = [prompt.name, *(each.name for each in given)]
            is_named = all(0 < len(name) <= NAME_CHARS_MAX for name in names)
            if not is_named or len(given) > PROMPT_ARGUMENTS_MAX or len(prompts) == PROMPTS_MAX:
                self._warn(f"has a prompt that is past the limits, and left out: {prompt.name!r}.")
                continue
            arguments = tuple(
                PromptArgument(each.name, self._text(each.description), bool(each.required))
                for each in given
            )
            prompts[prompt.name] = Prompt(prompt.name, self._text(prompt.description), arguments)
        return tuple(prompts.values())

    def _text(self, text: str | None, bytes_max: int = DESCRIPTION_BYTES_MAX) -> str:
        return head(self._clean(text or ""), bytes_max).strip()

    def _warn(self, words: str) -> None:
        if len(self._warnings) < WARNINGS_MAX:
            detail = self._text(f"The MCP server {self._server.name} {words}", 1000)
            self._warnings.append(Reason("mcp_offer_incomplete", detail))
