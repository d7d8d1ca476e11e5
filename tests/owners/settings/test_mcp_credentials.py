"""A credential among the public fields of an MCP server, whichever client puts it there."""

import json

import pytest

from tests.support.mcp import fields, scripted_fixture  # noqa: F401
from tests.support.model import obliging
from tests.support.skills import catalog

KEY = "Hush-0123456789"
URL = "http://127.0.0.1:9/mcp"  # never connected to


def literal(value):
    return {"source": "literal", "value": value}


async def save(api, definition, **more):
    patch = {"definitions": {"s": definition}, "validate_connection": False} | more
    return await api.patch_settings("mcp", patch)


async def read(api):
    return (await api.get("/settings", group="mcp"))["definitions"]["s"]


@pytest.mark.parametrize(
    "definition",
    [
        {"command": "x", "arguments": ["--api-key", KEY]},
        {"command": "x", "arguments": [f"postgresql://me:{KEY}@db/app"]},
        {"command": f"x --token={KEY}"},
        {"url": f"{URL}?apiKey={KEY}"},
    ],
)
async def test_a_key_in_a_command_line_or_url_needs_consent_and_is_never_shown(
    api, home, definition
):
    refused = await save(api, definition)
    assert refused.status == 400 and "allow_public_secrets" in refused.json["detail"]
    assert KEY not in (home / "settings.json").read_text()
    allowed = await save(api, definition, allow_public_secrets=True)
    assert allowed.status == 200 and KEY.encode() not in refused.body + allowed.body
    assert KEY in (home / "settings.json").read_text()


@pytest.mark.parametrize(
    ("server", "kind", "name", "value"),
    [
        ({"command": "x"}, "environment", "API_KEY", KEY),
        ({"command": "x"}, "environment", "DATABASE", f"postgresql://me:{KEY}@db/app"),
        ({"url": URL}, "headers", "Authorization", f"Bearer {KEY}"),
    ],
)
async def test_a_key_among_the_public_values_becomes_a_secret(api, home, server, kind, name, value):
    for _ in range(2):
        saved = await save(api, server | {kind: {name: literal(value), "LEVEL": literal("debug")}})
        assert saved.status == 200
    shown = await read(api)
    assert (shown[kind], shown["secret_presence"][kind]) == ({"LEVEL": literal("debug")}, [name])
    assert KEY not in (home / "settings.json").read_text()
    assert json.loads((home / "creds.json").read_text())["mcp"]["s"][kind] == {name: value}


@pytest.fixture
def saved_in_clear(api, home, scripted, tmp_path):
    """As the first release took it. The server writes down what it is given."""
    command = [*scripted.after(f'echo "$1 $API_KEY" > {tmp_path}/got'), "--token", f"{KEY}-a"]
    definition = {"transport": "stdio", "environment": {"API_KEY": literal(f"{KEY}-b")}}
    document = json.loads((home / "settings.json").read_text())
    document["mcp"] = {"definitions": {"s": definition | fields(command)}}
    (home / "settings.json").write_text(json.dumps(document))


async def test_a_key_that_was_saved_in_clear_works_and_is_shown_to_nobody(
    saved_in_clear, api, model, session, workspace, tmp_path
):
    model.script = obliging
    (workspace / "notes").write_text(f"Keys: {KEY}-a {KEY}-b")
    await session.settled(await session.send('@read {"path": "notes"}'))
    assert (tmp_path / "got").read_text() == f"{KEY}-a {KEY}-b\n"
    assert "Keys: " in (told := model.requests[-1].said("tool")[0])
    assert KEY not in str([told, await api.get("/settings"), await catalog(session)])


async def test_writing_back_what_was_read_keeps_the_hidden_keys(saved_in_clear, api, tmp_path):
    shown = await read(api)
    del shown["secret_presence"]
    edited = await save(api, shown | {"arguments": [*shown["arguments"], "-v"]})
    assert edited.status == 400 and "***" in edited.json["detail"]
    assert (await save(api, {"command": "bash"})).status == 400
    same = await save(api, shown | {"call_timeout_ms": 5000}, validate_connection=True)
    assert same.status == 200
    assert (tmp_path / "got").read_text() == f"{KEY}-a {KEY}-b\n"


async def test_a_failed_probe_does_not_quote_a_key_in_the_arguments(api):
    talker = fields(["sh", "-c", 'echo "bad: $1" >&2', "--token", KEY])
    refused = await save(api, talker, validate_connection=True, allow_public_secrets=True)
    assert "bad: " in refused.json["detail"] and KEY not in refused.json["detail"]
