"""The OpenAPI files hold together. Whether the daemon obeys them is tested elsewhere."""

import re
from collections import Counter
from importlib.resources import files

import jsonschema_rs
import pytest
import yaml

import openapi

CONTRACT = openapi.load()
FRAGMENTS = sorted(file.name for file in files(openapi).iterdir() if file.name.endswith(".yaml"))
OPERATIONS = [
    (path, item, operation)
    for path, item in CONTRACT["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
]


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from objects_in(child)


def refs_in(value):
    for found in objects_in(value):
        if "$ref" in found:
            yield found["$ref"]
        yield from found.get("mapping", {}).values()


def resolve(ref):
    kind, name = ref.removeprefix("#/components/").split("/")
    return CONTRACT["components"][kind][name]


def refs_reachable_from(value):
    reached, waiting = set(), set(refs_in(value))
    while waiting:
        ref = waiting.pop()
        reached.add(ref)
        waiting |= set(refs_in(resolve(ref))) - reached
    return reached


def component_refs():
    return {
        f"#/components/{kind}/{name}"
        for kind, components in CONTRACT["components"].items()
        for name in components
        if kind != "securitySchemes"
    }


def test_every_ref_resolves():
    assert set(refs_in(CONTRACT)) - component_refs() == set()


def test_every_component_is_used_by_an_operation():
    assert component_refs() - refs_reachable_from(CONTRACT["paths"]) == set()


def test_every_schema_is_valid_json_schema_2020_12():
    inline = [
        found[key]
        for found in objects_in(CONTRACT)
        for key in ("schema", "itemSchema")
        if key in found
    ]
    for schema in [*CONTRACT["components"]["schemas"].values(), *inline]:
        jsonschema_rs.meta.validate(
            {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
        )


def test_operation_ids_are_unique():
    uses = Counter(operation["operationId"] for _, _, operation in OPERATIONS)
    assert [name for name, count in uses.items() if count > 1] == []


def test_every_path_variable_is_declared_once():
    for path, item, operation in OPERATIONS:
        listed = [*item.get("parameters", []), *operation.get("parameters", [])]
        parameters = [resolve(entry["$ref"]) if "$ref" in entry else entry for entry in listed]
        declared = [parameter["name"] for parameter in parameters if parameter["in"] == "path"]
        assert sorted(declared) == sorted(re.findall(r"{(\w+)}", path)), operation["operationId"]


def test_request_bodies_are_bounded_and_refuse_unknown_fields():
    bodies = [op["requestBody"] for _, _, op in OPERATIONS if "requestBody" in op]
    assert all("x-max-bytes" in body and len(body["content"]) == 1 for body in bodies)
    for ref in refs_reachable_from(bodies):
        for schema in objects_in(resolve(ref)):
            if "properties" in schema:
                assert schema.get("additionalProperties") is False, ref


def test_responses_stay_open_to_new_fields():
    for ref in refs_reachable_from([operation["responses"] for _, _, operation in OPERATIONS]):
        for schema in objects_in(resolve(ref)):
            assert schema.get("additionalProperties") is not False, ref


@pytest.mark.parametrize("name", FRAGMENTS)
def test_no_fragment_repeats_a_key(name):
    # YAML loaders keep the last of two equal keys without a word.
    nodes = [yaml.compose((files(openapi) / name).read_bytes())]
    for node in nodes:
        if isinstance(node, yaml.MappingNode):
            keys = [key.value for key, _ in node.value]
            assert len(keys) == len(set(keys)), node.start_mark
            nodes.extend(value for _, value in node.value)
        elif isinstance(node, yaml.SequenceNode):
            nodes.extend(node.value)


@pytest.mark.parametrize(
    "fragment", [{"paths": {"/server": {}}}, {"components": {"schemas": {"ID": {}}}}]
)
def test_a_name_defined_in_two_fragments_is_an_error(fragment):
    with pytest.raises(ValueError, match="twice"):
        openapi.merge(openapi.load(), fragment)
