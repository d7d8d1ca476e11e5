"""The tools that a session gets from all of its servers together."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice, zip_longest

import orjson
import trio
from attrs import frozen

from owners.common.shapes import Json
from owners.runtime.mcp.connection import Connection
from owners.tools.declaration import BadArguments, Tool, ToolResult, argument

# OpenAI refuses a request with over 128 tools, and creche has some of its own.
LISTED_TOOLS_MAX = 96
FOUND_IN_FULL_MAX = 10

_CALL_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "arguments": {"type": "object", "properties": {}, "additionalProperties": True},
    },
    "required": ["name"],
}


@frozen
class _ListResources:
    server: str
    cursor: str | None = argument("From the end of the previous page.", default=None)


@frozen
class _ReadResource:
    server: str
    uri: str


@frozen
class _FindTools:
    words: str = argument("Each must occur in the name or the description.", default="")


def toolset(connections: Sequence[Connection]) -> Sequence[Tool]:
    # Taking from each in turn keeps a large server from crowding out the others.
    in_turn = (tool for row in zip_longest(*(each.tools for each in connections)) for tool in row)
    listed = {tool.name for tool in islice(filter(None, in_turn), LISTED_TOOLS_MAX)}
    every = {tool.name: tool for each in connections for tool in each.tools}
    tools = [tool for name, tool in every.items() if name in listed]
    if unlisted := {name: tool for name, tool in every.items() if name not in listed}:
        tools += _overflow_tools(unlisted)
    if offering := {each.server.name: each for each in connections if each.offer.has_resources}:
        tools += _resource_tools(offering)
    return tools


def _resource_tools(servers: Mapping[str, Connection]) -> list[Tool]:
    names = ", ".join(servers)

    def named(name: str) -> Connection:
        if name not in servers:
            raise BadArguments(f"Bad arguments: `server` must be one of {names}.")
        return servers[name]

    async def list_(given: _ListResources, stop: trio.Event) -> ToolResult:
        server = named(given.server)
        return await server.ask_as_tool(lambda peer: peer.list_resources(given.cursor), stop)

    async def read(given: _ReadResource, stop: trio.Event) -> ToolResult:
        server = named(given.server)
        return await server.ask_as_tool(lambda peer: peer.read_resource(given.uri), stop)

    about_list = f"List the resources and URI templates of an MCP server: one of {names}."
    about_read = "Read a resource of an MCP server by its URI."
    return [
        Tool("mcp__list_resources", about_list, "list", _ListResources, list_, "harmless"),
        Tool("mcp__read_resource", about_read, "read", _ReadResource, read, "harmless"),
    ]


def _overflow_tools(unlisted: Mapping[str, Tool]) -> list[Tool]:
    about_find = f"Search the {len(unlisted)} further MCP tools that are too many to list here."
    about_call = "Call a tool that mcp__find_tools found."
    find, call = partial(_find, unlisted), partial(_call, unlisted)
    return [
        Tool("mcp__find_tools", about_find, "search", _FindTools, find, "harmless"),
        Tool("mcp__call_tool", about_call, "unknown", _CALL_SCHEMA, call, subject="name"),
    ]


async def _find(tools: Mapping[str, Tool], given: _FindTools, _: trio.Event) -> ToolResult:
    words = given.words.lower().split()
    found = [
        tool
        for tool in tools.values()
        if all(word in f"{tool.name} {tool.description}".lower() for word in words)
    ]
    lines = [
        f"{tool.name}: {tool.description}\n{orjson.dumps(tool.parameters).decode()}"
        for tool in found[:FOUND_IN_FULL_MAX]
    ]
    if rest := found[FOUND_IN_FULL_MAX:]:
        lines.append(f"Also: {', '.join(tool.name for tool in rest)}")
    return ToolResult("ok", "\n\n".join(lines) or "No tool has all of those words.")


async def _call(tools: Mapping[str, Tool], given: Json, stop: trio.Event) -> ToolResult:
    name, arguments = given.get("name"), given.get("arguments") or {}
    if not (isinstance(name, str) and name in tools and isinstance(arguments, dict)):
        raise BadArguments("Give a `name` from mcp__find_tools, and an object of `arguments`.")
    return await tools[name].handler(arguments, stop)
