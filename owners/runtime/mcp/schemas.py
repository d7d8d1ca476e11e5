"""Making a foreign tool's schema one that every provider accepts.

One bad schema fails each request that carries it. The server checks the arguments itself, so it is
always safe to ask for less than the original did.
"""

import math
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import orjson

from owners.common.shapes import Json

SCHEMA_BYTES_MAX = 64 * 1024
SCHEMA_DEPTH_MAX = 64
REFERENCE_HOPS_MAX = 8

_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic's rule, for the top level.
_DEFINITION = re.compile(r"#/(\$defs|definitions)/[^/%]+")
_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_UNIONS = ("allOf", "anyOf", "oneOf")
_SCHEMA_LISTS = (*_UNIONS, "prefixItems")
_SCHEMA_MAPS = ("properties", "$defs", "definitions")
_SCHEMAS = ("items", "additionalProperties", "propertyNames", "not")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_ROOT_KEYWORDS = ("description", "$defs", "definitions", "additionalProperties")
_PLAIN_KEYWORDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("title", "description", "format", "pattern", "$ref", "x-mcp-header"), (str,)),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), (int, float)),
    **dict.fromkeys(("enum", "examples"), (list,)),
    **dict.fromkeys(("uniqueItems", "deprecated"), (bool,)),
}


class Unusable(Exception):
    """Says why, as the end of a sentence about the tool."""


def adapt(schema: object) -> Json:
    """An object's schema with `properties`, and no union or reference at the top."""
    root = _portable({} if schema is None else schema, SCHEMA_DEPTH_MAX)
    if not isinstance(root, dict) or "object" not in (_types(root.get("type")) or ["object"]):
        raise Unusable("does not take an object of arguments")
    if len(orjson.dumps(root)) > SCHEMA_BYTES_MAX:
        raise Unusable(f"has a schema of over {SCHEMA_BYTES_MAX} bytes")
    root = _tidy(root)
    properties, required = _flatten(root, root, REFERENCE_HOPS_MAX, set())
    for name in required:
        if not _ARGUMENT_NAME.fullmatch(name):
            raise Unusable(f"needs an argument whose name providers refuse, {name[:64]!r}")
    adapted = {
        "type": "object",
        "properties": {k: v for k, v in properties.items() if _ARGUMENT_NAME.fullmatch(k)},
        **({"required": list(dict.fromkeys(required))} if required else {}),
        **{key: root[key] for key in _ROOT_KEYWORDS if key in root},
    }
    _cut_loose_references(adapted, adapted)
    return adapted


def without_idle_nulls(arguments: Mapping[str, object], schema: Json) -> Json:
    """Models send null for what they mean to leave out, and servers refuse it."""

    def is_idle(name: str) -> bool:
        types = _types(schema["properties"].get(name, {}).get("type"))
        return bool(types) and "null" not in types and name not in schema.get("required", ())

    return {k: v for k, v in arguments.items() if v is not None or not is_idle(k)}


def _portable(value: Any, depth_left: int) -> Any:
    """With only the numbers and the depth that the encoder of requests can write."""
    if depth_left == 0:
        raise Unusable(f"has a schema over {SCHEMA_DEPTH_MAX} levels deep")
    if isinstance(value, dict):
        return {key: _portable(item, depth_left - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item, depth_left - 1) for item in value]
    if isinstance(value, int) and abs(value) >= 2**63:
        return float(value) if value.bit_length() < 1000 else None
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _types(given: object) -> list[str]:
    return [name for name in _TYPES if name in (given if isinstance(given, list) else [given])]


def _tidy(schema: object) -> Json:
    """Only the keywords that we know, and only where their values are of the right kind."""
    if not isinstance(schema, dict):
        return {}
    tidy: Json = {}
    for key, value in schema.items():
        if key in _COUNTS:
            tidy |= {key: value} if type(value) is int and value >= 0 else {}
        elif key in ("default", "const") or type(value) in _PLAIN_KEYWORDS.get(key, ()):
            tidy[key] = value
        elif key == "type" and (types := _types(value)):
            tidy[key] = types if len(types) > 1 else types[0]
        elif key == "required" and isinstance(value, list):
            tidy[key] = list(dict.fromkeys(name for name in value if isinstance(name, str)))
        elif key in _SCHEMA_MAPS and isinstance(value, dict):
            tidy[key] = {name: _tidy(item) for name, item in value.items()}
        elif key in _SCHEMA_LISTS and isinstance(value, list) and value:
            tidy[key] = [_tidy(item) for item in value]
        elif key in _SCHEMAS and isinstance(value, dict):
            tidy[key] = _tidy(value)
        elif key == "additionalProperties" and isinstance(value, bool):
            tidy[key] = value or "patternProperties" in schema
    if "array" in _types(tidy.get("type")):
        tidy.setdefault("items", {})
    if tidy.get("type") == "object":
        tidy.setdefault("properties", {})
    return tidy


def _flatten(schema: Json, root: Json, hops_left: int, seen: set[int]) -> tuple[Json, list[str]]:
    """Every property of every branch, and the names that are required whichever is taken."""
    if hops_left == 0 or id(schema) in seen:
        return {}, []
    seen.add(id(schema))
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", ()))
    groups = [(key, schema.get(key, [])) for key in _UNIONS]
    reference = schema.get("$ref", "")
    if _DEFINITION.fullmatch(reference) and (target := _follow(reference, root)):
        groups.append(("allOf", [target]))
    for key, branches in groups:
        flat = [_flatten(branch, root, hops_left - 1, seen) for branch in branches]
        variants: dict[str, dict[bytes, Json]] = {}
        for branch_properties, branch_required in flat:
            for name, variant in branch_properties.items():
                variants.setdefault(name, {})[orjson.dumps(variant)] = variant
            required += [
                name
                for name in branch_required
                if key == "allOf" or all(name in others for _, others in flat)
            ]
        for name, found in variants.items():
            first, *others = found.values()
            properties.setdefault(name, {"anyOf": [first, *others]} if others else first)
    return properties, required


def _follow(reference: str, root: Json) -> Json | None:
    if reference != "#" and not reference.startswith("#/"):
        return None
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        if not isinstance(found, dict):
            return None
        found = found.get(step.replace("~1", "/").replace("~0", "~"))
    return found if isinstance(found, dict) else None


def _cut_loose_references(schema: Json, root: Json) -> None:
    if "$ref" in schema and _follow(schema["$ref"], root) is None:
        del schema["$ref"]
    children = [
        *(schema[key] for key in _SCHEMAS if isinstance(schema.get(key), dict)),
        *(child for key in _SCHEMA_LISTS for child in schema.get(key, ())),
        *(child for key in _SCHEMA_MAPS for child in schema.get(key, {}).values()),
    ]
    for child in children:
        _cut_loose_references(child, root)
