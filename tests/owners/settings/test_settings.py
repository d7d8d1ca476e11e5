"""Settings and credentials, through the API and as files."""

import errno
import json
import os
import stat
from pathlib import Path

import pytest
import trio

from owners.settings import files
from store.crash import POINTS
from tests.support.http import LOST

PROFILE = {"extension": "openai", "model": "m"}
GROUPS = ["providers", "mcp", "extensions", "capabilities", "models", "ui"]


@pytest.fixture
async def api(daemon):
    return await daemon.start()


async def profiles(api):
    return (await api.get("/settings", group="providers"))["profiles"]


def saved(home):
    """The model of profile `p`, and its key."""
    settings, creds = (json.loads((home / n).read_text()) for n in ("settings.json", "creds.json"))
    return settings["providers"]["profiles"]["p"]["model"], creds["providers"]["p"]["api_key"]


def version(name):
    return {"profiles": {"p": PROFILE | {"model": name, "api_key": f"key-{name}"}}}


def leftovers(home):
    return [path.name for path in home.iterdir() if path.suffix in (".new", ".recovery")]


async def test_all_six_groups_read_whole_and_alone(api):
    everything = await api.get("/settings")
    assert list(everything["group_resources"]) == GROUPS
    for group, resource in everything["group_resources"].items():
        alone = await api.request("GET", resource["url"])
        assert (alone.json, alone.headers["etag"]) == (everything[group], resource["etag"])


async def test_a_patch_merges_and_stales_only_its_own_group(api):
    before = (await api.get("/settings"))["group_resources"]
    await api.patch_settings("ui", {"dismissed_notices": ["a", "b"], "tools": False})
    change = (await api.patch_settings("ui", {"dismissed_notices": ["c"]})).json
    value = {"thinking": True, "tools": False, "dismissed_notices": ["c"]}
    assert change["resource"]["value"] == value
    assert change["application"]["composition_changed"] is False
    after = (await api.get("/settings"))["group_resources"]
    assert [group for group in GROUPS if before[group] != after[group]] == ["ui"]
    assert after["ui"]["etag"] == change["resource"]["etag"]


async def test_a_patch_needs_one_current_strong_etag(api):
    etag = (await api.request("GET", "/settings", group="ui")).headers["etag"]
    patch = {"tools": False}
    assert (await api.request("PATCH", "/settings", patch, group="ui")).status == 428
    for wrong, status in (("*", 400), (f"W/{etag}", 400), ('"other"', 412)):
        assert (await api.patch_settings("ui", patch, wrong)).status == status
    as_json = {"If-Match": etag, "Content-Type": "application/json"}
    assert (await api.request("PATCH", "/settings", patch, as_json, group="ui")).status == 415
    assert (await api.request("PATCH", "/settings?group=ui&group=providers", patch)).status == 400
    assert (await api.patch_settings("ui", patch, etag)).status == 200


async def test_of_two_saves_at_once_one_wins_even_if_only_the_key_differs(api, home):
    etag = (await api.patch_settings("providers", version("old"))).json["resource"]["etag"]
    keys = {}

    async def save(key):
        patch = {"profiles": {"p": {"api_key": key}}}
        keys[(await api.patch_settings("providers", patch, etag)).status] = key

    async with trio.open_nursery() as nursery:
        nursery.start_soon(save, "key-a")
        nursery.start_soon(save, "key-b")
    assert keys.keys() == {200, 412}
    assert saved(home) == ("old", keys[200])


async def test_a_key_is_write_only_and_goes_with_its_profile(api, home):
    async def patch(profile):
        response = await api.patch_settings("providers", {"profiles": {"p": profile}})
        assert response.status == 200 and b"key-1" not in response.body
        return (await profiles(api)).get("p")

    assert (await patch(PROFILE | {"api_key": "key-1", "effort": "low"}))["has_key"]
    assert (await patch({}))["has_key"]
    kept = await patch({"effort": None})
    assert (kept["has_key"], kept["effort"], kept["protocol"]) == (True, None, "chat_completions")
    assert "key-1" not in (home / "settings.json").read_text()
    assert not (await patch({"api_key": None}))["has_key"]
    await patch({"api_key": "key-1"})
    assert await patch(None) is None
    assert "key-1" not in (home / "creds.json").read_text()


@pytest.mark.parametrize(
    "patch",
    [
        {"profiles": {"new": {"extension": "openai"}}},
        {"profiles": {"new": {"model": "m"}}},
        {"profiles": {"new": {}}},
        {"profiles": {"p": {"has_key": True}}},
        {"profiles": {"p": {"protocol": "grpc"}}},
        {"profiles": {"p": {"extension": "unheard-of"}}},
        {"profiles": {"p": {"endpoint": "localhost:8080"}}},
        {"profiles": {"p": {"endpoint": "https://me:password@host/v1"}}},
        {"profiles": {"p": {"endpoint": "http://host:port/v1"}}},
        {"profiles": {"p": {"account_id": "nobody"}}},
        {"profiles": {"p": {"image_edge": 5.0}}},
        {"profiles": {"p": {"context_tokens": 0}}},
        {"profiles": {"p": {"idle_timeout_ms": 10**9}}},
        {"profiles": {"p": {"prices": {"m": {"input": 1}}}}},
        {"profiles": {"p": {"prices": {"m": {"input": 1, "output": -1}}}}},
        {"profiles": {"p": None}},
        {"profiles": {"fine": PROFILE}, "default_profile": "absent"},
        {"tools": False},
    ],
)
async def test_an_invalid_patch_changes_nothing(api, home, patch):
    await api.patch_settings("providers", version("old") | {"default_profile": "p"})
    before = await api.get("/settings")
    assert (await api.patch_settings("providers", patch)).code == (400, "invalid_request")
    assert await api.get("/settings") == before
    assert leftovers(home) == []


@pytest.mark.parametrize("successor", [None, "q"])
async def test_the_default_profile_can_go_together_with_its_role(api, successor):
    await api.patch_settings("providers", version("old") | {"default_profile": "p"})
    patch = {"profiles": {"p": None, "q": PROFILE}, "default_profile": successor}
    value = (await api.patch_settings("providers", patch)).json["resource"]["value"]
    assert (value["default_profile"], list(value["profiles"])) == (successor, ["q"])


@pytest.mark.parametrize(
    "limit", ["context_tokens", "max_output_tokens", "first_token_timeout_ms", "idle_timeout_ms"]
)
async def test_a_profiles_limit_is_set_and_cleared(api, limit):
    for value in (5000, None):
        await api.patch_settings("providers", {"profiles": {"p": PROFILE | {limit: value}}})
        assert (await profiles(api))["p"][limit] == value


async def test_an_edit_by_hand_is_picked_up_and_foreign_sections_are_kept(api, home):
    document = {"ui": {"tools": False}, "mine": {"n": 10**30, "none": None}}
    text = json.dumps(document, indent=1).replace("\n", "\r\n")
    (home / "settings.json").write_text(text, encoding="utf-8-sig")
    assert (await api.get("/settings", group="ui"))["tools"] is False
    await api.patch_settings("providers", version("new"))
    assert json.loads((home / "settings.json").read_text()).items() > document.items()


async def test_a_new_profile_inherits_no_key_from_one_deleted_by_hand(api, home):
    await api.patch_settings("providers", version("old"))
    (home / "settings.json").write_text("{}")
    await api.patch_settings("providers", {"profiles": {"p": PROFILE}})
    assert (await profiles(api))["p"]["has_key"] is False


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("settings.json", '{\n  // mine\n  "ui": {}\n}', "line 2"),
        ("settings.json", '{\n  "ui": {}\n}\n}', "line 4"),
        ("settings.json", '{"ui": {"tools": "false"}}', "$.ui.tools"),
        ("settings.json", '{"ui": {"tols": false}}', "tols"),
        ("settings.json", "[]", "object"),
        pytest.param("settings.json", "{}" + " " * files.FILE_BYTES_MAX, "limit", id="huge"),
        ("creds.json", '{"providers": {"p": {"api_key": "sk-hush"}},}', "line 1"),
        ("creds.json", '{"providers": {"p": "sk-hush"}}', "$.providers"),
    ],
)
async def test_a_broken_file_is_named_and_never_overwritten(api, home, name, text, named, caplog):
    etag = (await api.request("GET", "/settings", group="ui")).headers["etag"]
    (home / name).write_text(text)
    for response in (
        await api.request("GET", "/settings"),
        await api.patch_settings("ui", {"tools": False}, etag),
    ):
        assert response.status == 503
        assert str(home / name) in response.json["detail"] and named in response.json["detail"]
        assert "sk-hush" not in response.json["detail"] + caplog.text
    assert (home / name).read_text() == text
    (home / name).write_text("{}")
    assert (await api.patch_settings("ui", {"tools": False}, etag)).status == 200


async def test_a_broken_file_stops_the_start(spawned, home):
    home.mkdir()
    (home / "settings.json").write_text("{\n}}")
    assert await spawned.start() is None
    assert "settings.json" in spawned.stderr and "line 2" in spawned.stderr
    assert "Traceback" not in spawned.stderr


@pytest.mark.parametrize("mode", [0o600, 0o644])
async def test_a_save_keeps_a_link_and_its_mode_but_keys_stay_private(api, home, tmp_path, mode):
    for name in ("settings.json", "creds.json"):
        (tmp_path / name).write_text("{}")
        (tmp_path / name).chmod(mode)
        (home / name).symlink_to(tmp_path / name)
    await api.patch_settings("providers", version("new"))
    assert saved(tmp_path) == ("new", "key-new")
    assert (home / "settings.json").is_symlink() and (home / "creds.json").is_symlink()
    assert stat.S_IMODE((tmp_path / "settings.json").stat().st_mode) == mode
    assert stat.S_IMODE((tmp_path / "creds.json").stat().st_mode) == 0o600


async def test_a_save_past_the_file_limit_is_refused(api, monkeypatch):
    monkeypatch.setattr(files, "FILE_BYTES_MAX", 100)
    response = await api.patch_settings("ui", {"dismissed_notices": ["n" * 100]})
    assert response.status == 400 and "limit" in response.json["detail"]


async def test_a_save_syncs_each_private_file_and_its_name_before_the_next_step(
    api, home, monkeypatch
):
    steps, real_fsync, real_replace = [], os.fsync, Path.replace

    def fsync(descriptor):
        status = os.fstat(descriptor)
        (path,) = (p for p in (home, *home.glob(".*.new")) if os.path.samestat(p.stat(), status))
        assert stat.S_IMODE(status.st_mode) & 0o077 == 0
        steps.append(f"sync {path.name}")
        real_fsync(descriptor)

    def replace(source, target):
        steps.append(f"publish {target.name}")
        return real_replace(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", fsync)
        patched.setattr(Path, "replace", replace)
        assert (await api.patch_settings("providers", version("new"))).status == 200
    assert steps == [
        *("sync .settings.json.new", "sync .creds.json.new", "sync .settings.recovery.new"),
        *("publish settings.recovery", "sync home"),
        *("publish settings.json", "sync home", "publish creds.json", "sync home"),
        "sync home",  # once the record is gone
    ]


async def test_a_disk_that_fills_at_any_sync_leaves_one_whole_version(api, home, monkeypatch):
    real_fsync, outcomes = os.fsync, []
    for syncs_left in range(7):
        await api.patch_settings("providers", version("old"))
        allowance = iter(range(syncs_left))

        def fsync(descriptor, allowance=allowance):
            if next(allowance, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            real_fsync(descriptor)

        with monkeypatch.context() as patched:
            patched.setattr(os, "fsync", fsync)
            response = await api.patch_settings("providers", version("new"))
            assert response.status == 503 and "No space" in response.json["detail"]
            if (home / files.RECORD).exists():  # half done, so nobody may look
                assert (await api.request("GET", "/settings")).status == 503
        model = (await profiles(api))["p"]["model"]
        assert (saved(home), leftovers(home)) == ((model, f"key-{model}"), [])
        outcomes.append(model)
    assert outcomes == ["old"] * 3 + ["new"] * 4


BEFORE_THE_DECISION = ["settings.stage.before", "settings.stage.after", "settings.decide.before"]
SAVE_POINTS = sorted(p for p in POINTS if p.startswith(("settings.", "credentials.")))


async def die_saving(daemon, spawned, point):
    await (await daemon.start()).patch_settings("providers", version("old"))
    await daemon.stop()
    api = await spawned.start(CRECHE_CRASH_AT=point)
    with pytest.raises(LOST):
        await api.patch_settings("providers", version("new"))
    assert await spawned.wait() == -9


@pytest.mark.parametrize("point", SAVE_POINTS)
async def test_killed_in_a_save_the_profile_and_key_are_both_old_or_both_new(
    daemon, spawned, home, point
):
    await die_saving(daemon, spawned, point)
    for name in leftovers(home):
        assert stat.S_IMODE((home / name).stat().st_mode) == 0o600
    expected = "old" if point in BEFORE_THE_DECISION else "new"
    assert (await profiles(await daemon.start()))["p"]["model"] == expected
    assert (saved(home), leftovers(home)) == ((expected, f"key-{expected}"), [])


async def test_recovery_needs_only_the_record_and_survives_its_own_crashes(daemon, spawned, home):
    await die_saving(daemon, spawned, "settings.replace.after")
    assert saved(home) == ("new", "key-old")
    (home / ".creds.json.new").unlink()
    for point in ("settings.stage.after", "credentials.replace.before", "settings.forget.before"):
        assert await spawned.start(CRECHE_CRASH_AT=point) is None
    await daemon.start()
    assert (saved(home), leftovers(home)) == (("new", "key-new"), [])


async def test_a_recovery_that_cannot_finish_stops_the_start_until_it_can(daemon, spawned, home):
    await die_saving(daemon, spawned, "settings.replace.after")
    (obstacle := home / ".creds.json.new").unlink()
    obstacle.mkdir()
    assert await spawned.start() is None
    assert "Cannot read or recover the settings" in spawned.stderr
    assert "Traceback" not in spawned.stderr
    assert "key-new" not in spawned.stderr + (home / "daemon.log").read_text()
    obstacle.rmdir()
    await daemon.start()
    assert (saved(home), leftovers(home)) == (("new", "key-new"), [])


async def test_a_turn_after_a_half_done_save_gets_a_profile_with_its_own_key(
    api, home, model, workspace, monkeypatch
):
    await api.use_model(model.url, api_key="key-old")
    session, real_replace = await api.create(workspace), Path.replace

    def replace(source, target):
        if target.name == "creds.json":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return real_replace(source, target)

    new = {"protocol": "responses", "api_key": "key-new"}
    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", replace)
        assert (await api.patch_settings("providers", {"profiles": {"test": new}})).status == 503
    assert "responses" in (home / "settings.json").read_text()
    assert "key-old" in (home / "creds.json").read_text()
    await session.send("hi")
    request = await model.asked()
    assert (request.headers["authorization"], "input" in request.body) == ("Bearer key-new", True)


def record(**changes):
    documents = {"settings.json": {}, "creds.json": {"providers": {"p": {"api_key": "sk-hush"}}}}
    fields = {"format": 1, "destinations": list(documents), "documents": documents}
    return json.dumps(fields | changes)


@pytest.mark.parametrize(
    ("text", "mode", "named"),
    [
        (record(destinations=["../x"], documents={"../x": {}}), 0o600, "foreign"),
        (record(destinations=["daemon.json"], documents={"daemon.json": {}}), 0o600, "foreign"),
        (record(documents={"settings.json": {}}), 0o600, "missing"),
        (record(destinations=[], documents={}), 0o600, "missing"),
        (record().replace('"settings.json": {}', '"settings.json": {"ui": 1}'), 0o600, "$.ui"),
        (record().replace("sk-hush", "sk-hush\\n"), 0o600, "api_key"),
        (record()[:-9], 0o600, "line 1"),
        (record(format=2), 0o600, "format"),
        (record(), 0o640, "permissions"),
        (record(), "link", "plain file"),
        (record() + " " * files.RECORD_BYTES_MAX, 0o600, "limit"),
    ],
    ids=lambda value: str(value)[:12],
)
async def test_an_untrustworthy_record_is_rejected_and_changes_nothing(
    daemon, api, home, caplog, text, mode, named
):
    await api.patch_settings("providers", version("old"))
    path = home / ("elsewhere" if mode == "link" else files.RECORD)
    path.write_text(text)
    path.chmod(0o600 if mode == "link" else mode)
    if mode == "link":
        (home / files.RECORD).symlink_to(path)
    detail = (await api.request("GET", "/settings")).json["detail"]
    assert files.RECORD in detail and named in detail and "sk-hush" not in detail
    with pytest.RaisesGroup(pytest.RaisesExc(match="cannot be trusted"), flatten_subgroups=True):
        await daemon.restart()
    assert saved(home) == ("old", "key-old")
    assert "sk-hush" not in caplog.text
    assert path.read_text() == text and not (home.parent / "x").exists()
