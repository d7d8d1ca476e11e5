"""What a tool is, and the one way in for every call, whether the model or a cell makes it."""

import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, get_args

import attrs
import trio
from attrs import frozen

from owners.common.refusal import Refusal
from owners.common.secrets import redact
from owners.common.text import abridge, mend
from store.database import StorageError

OUTPUT_BYTES_MAX = 32 * 1024
TRACE_ACTIVITIES_MAX = 64
TRACE_CHANGES_MAX = 16
TRACE_LABEL_CHARS_MAX = 1000
TRACE_DIFF_CHARS_MAX = 16_000

NO_OUTPUT = "[no output]"

Status = Literal["ok", "error", "interrupted"]
Intent = Literal["read", "search", "list", "run", "unknown"]
Effect = Literal["harmless", "changes", "unconfined"]
Trace = dict[str, Any]

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}

logger = logging.getLogger(__name__)


@frozen
class ToolResult:
    status: Status
    output: str
    trace: Trace | None = None
    kernel_id: str | None = None  # Set when the call left variables or a job in that kernel.
    images: tuple[bytes, ...] = attrs.field(default=(), repr=False)  # Files, not yet decoded.


def argument(description: str = "", *, default: Any = attrs.NOTHING, **bounds: object) -> Any:
    """A field of a tool's arguments class. The bounds are `minimum`, `maximum` and `enum`."""
    described = {"description": description} if description else {}
    return attrs.field(default=default, metadata={**described, **bounds})


class BadArguments(Exception):
    """The arguments of a call do not fit its tool."""


@frozen
class Tool:
    name: str
    description: str
    intent: Intent
    # A class of ours; or the JSON Schema of a foreign tool, which checks its own arguments.
    arguments: type[attrs.AttrsInstance] | dict[str, Any]
    # Takes an instance of that class or a dict, and returns promptly once the event is set.
    handler: Callable[[Any, trio.Event], Awaitable[ToolResult]]
    effect: Effect = "changes"  # Which decides when a call needs its user's approval.
    harmless_actions: Collection[str] = ()  # Values of an `action` argument that change nothing.

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""
        return self.arguments if isinstance(self.arguments, dict) else _schema_of(self.arguments)

    def parse(self, given: Mapping[str, object]) -> object:
        """Check `given` against the schema. Models send null for what they mean to leave out."""
        if isinstance(self.arguments, dict):
            return dict(given)
        fields = attrs.fields_dict(self.arguments)
        problems = [f"`{name}` is unknown" for name in given if name not in fields]
        for name, field in fields.items():
            if problem := _problem_with(given.get(name), field):
                problems.append(f"`{name}` {problem}")
        if problems:
            usage = ", ".join(
                name if field.default is attrs.NOTHING else f"{name}?"
                for name, field in fields.items()
            )
            raise BadArguments(f"Bad arguments: {'; '.join(problems)}. Use {self.name}({usage}).")
        return self.arguments(
            **{
                name: mend(value) if isinstance(value, str) else value
                for name, value in given.items()
                if value is not None
            }
        )


@cache
def _schema_of(arguments: type[attrs.AttrsInstance]) -> dict[str, Any]:
    fields = attrs.fields(arguments)
    return {
        "type": "object",
        "properties": {
            field.name: {"type": _JSON_TYPES[_type_of(field)], **field.metadata} for field in fields
        },
        "required": [field.name for field in fields if field.default is attrs.NOTHING],
        "additionalProperties": False,
    }


def _type_of(field: "attrs.Attribute[Any]") -> type:
    """The `T` of a field annotated `T` or `T | None`."""
    kind = (get_args(field.type) or [field.type])[0]
    assert isinstance(kind, type)
    return kind


def _problem_with(value: object, field: "attrs.Attribute[Any]") -> str | None:
    if value is None:
        return "is missing" if field.default is attrs.NOTHING else None
    if type(value) is not _type_of(field):
        return f"must be of type {_JSON_TYPES[_type_of(field)]}"
    if "enum" in field.metadata and value not in field.metadata["enum"]:
        return f"must be one of {', '.join(field.metadata['enum'])}"
    if "minimum" in field.metadata and value < field.metadata["minimum"]:
        return f"must be at least {field.metadata['minimum']}"
    if "maximum" in field.metadata and value > field.metadata["maximum"]:
        return f"must be at most {field.metadata['maximum']}"
    return None


Gate = Callable[[Tool, Mapping[str, object], trio.Event, bool], Awaitable[ToolResult | None]]
"""Sees each call, and whether a cell makes it. It returns a result to stand in for the call's."""


class Toolbox:
    def __init__(
        self, tools: Sequence[Tool], secrets: Callable[[], Collection[str]] = tuple
    ) -> None:
        self.composed: Callable[[], Sequence[Tool]] = tuple
        """Further tools, which may come and go."""
        self.gate: Gate | None = None
        self._fixed = tools
        self._secrets = secrets

    @property
    def tools(self) -> Sequence[Tool]:
        return [*self._fixed, *self.composed()]

    async def run(self, name: str, arguments: Mapping[str, object], stop: trio.Event) -> ToolResult:
        """Run one call. Whatever goes wrong is a result, fit to store and to send to a model."""
        result = await self._dispatch(name, arguments, stop, from_cell=False)
        return attrs.evolve(
            result,
            output=_fit_output(self.clean(result.output), OUTPUT_BYTES_MAX),
            trace=result.trace and _fit_trace(result.trace, self.clean),
        )

    async def run_for_cell(
        self, name: str, arguments: Mapping[str, object], stop: trio.Event, output_bytes_max: int
    ) -> ToolResult:
        """Not redacted: a cell may write this back to a file, and its own output is redacted."""
        result = await self._dispatch(name, arguments, stop, from_cell=True)
        return attrs.evolve(result, output=_fit_output(mend(result.output), output_bytes_max))

    async def _dispatch(
        self, name: str, arguments: Mapping[str, object], stop: trio.Event, *, from_cell: bool
    ) -> ToolResult:
        await trio.lowlevel.checkpoint()
        if stop.is_set():
            return ToolResult("interrupted", "[interrupted before it started]")
        by_name = {tool.name: tool for tool in self.tools}
        if (tool := by_name.get(name)) is None:
            return ToolResult(
                "error", f"There is no tool `{name}`. The tools are {', '.join(by_name)}."
            )
        try:
            parsed = tool.parse(arguments)
            refusal = await self.gate(tool, arguments, stop, from_cell) if self.gate else None
            return refusal or await tool.handler(parsed, stop)
        except (BadArguments, Refusal, StorageError) as error:
            return ToolResult("error", str(error))
        except Exception as error:
            logger.exception("The %s tool failed", name)
            return ToolResult(
                "error", f"`{name}` failed inside creche: {error!r}. Try other means."
            )

    def clean(self, text: str) -> str:
        """`text` without secrets, and without what UTF-8 cannot hold."""
        return redact(text, self._secrets())


def _fit_output(output: str, bytes_max: int) -> str:
    """The last line of defence: a tool with much to say saves it, and names the file."""
    if not output.strip():
        return NO_OUTPUT
    return abridge(output, bytes_max, "\n[the middle of this output was cut]\n")


def merge_traces(traces: Iterable[Trace | None]) -> Trace | None:
    """One trace of several, in order, with as many items as a trace may hold."""
    present = [trace for trace in traces if trace]
    if not present:
        return None
    activities = [item for trace in present for item in trace["activities"]]
    changes = [item for trace in present for item in trace["changes"]]
    return {
        "activities": activities[:TRACE_ACTIVITIES_MAX],
        "changes": changes[:TRACE_CHANGES_MAX],
        "truncated": len(activities) > TRACE_ACTIVITIES_MAX
        or len(changes) > TRACE_CHANGES_MAX
        or any(trace["truncated"] for trace in present),
    }


def _fit_trace(trace: Trace, clean: Callable[[str], str]) -> Trace:
    """Clean first and cut second, so that no cut leaves half a secret behind."""
    fitted = merge_traces([trace])
    assert fitted is not None

    def fit(key: str, value: object) -> object:
        if not isinstance(value, str):
            return value
        text = clean(value)
        chars_max = TRACE_DIFF_CHARS_MAX if key == "diff" else TRACE_LABEL_CHARS_MAX
        fitted["truncated"] |= len(text) > chars_max
        return text[:chars_max]

    for part in ("activities", "changes"):
        fitted[part] = [{key: fit(key, item[key]) for key in item} for item in fitted[part]]
    return fitted
