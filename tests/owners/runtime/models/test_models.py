"""The model catalogue, against small servers that list models as the real ones do."""

import json
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import h11
import pytest
import trio

from owners.runtime.models import handle
from owners.runtime.models.catalog import discovery
from owners.runtime.models.events import Tokens
from owners.runtime.models.handle import Facts, Models
from owners.runtime.models.target import target_for
from owners.settings.providers import DEFAULT_ENDPOINTS
from tests.support.http import LOST, Peer

KEY = "sk-not-to-be-seen"


class Server:
    """`routes` gives for each path a body, a status, or an async function of the query."""

    def __init__(self):
        self.routes, self.requests = {}, []

    async def serve(self, task_status):
        async with trio.open_nursery() as nursery:
            serve = partial(trio.serve_tcp, self._answer, 0, host="127.0.0.1")
            (listener,) = await nursery.start(serve)
            self.url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}/v1"
            task_status.started(self)

    def lists(self, *rows):
        rows = [{"id": row} if isinstance(row, str) else row for row in rows]
        self.routes["/v1/models"] = {"object": "list", "data": rows}

    @property
    def targets(self):
        return [request.target.decode() for request in self.requests]

    async def _answer(self, stream):
        with suppress(*LOST), Peer(stream, h11.SERVER) as peer:
            if not isinstance(request := await peer.next_event(), h11.Request):
                return
            self.requests.append(request)
            url = urlsplit(request.target.decode())
            status, body = 200, self.routes.get(url.path, 404)
            if callable(body):
                body = await body(dict(parse_qsl(url.query)))
            if isinstance(body, int):
                status, body = body, {"error": f"Incorrect API key provided: {KEY}"}
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            headers = [("Content-Length", str(len(data))), ("Location", "/elsewhere")]
            head = h11.Response(status_code=status, headers=headers)
            await peer.send(head, h11.Data(data=data), h11.EndOfMessage())


@pytest.fixture
async def server(nursery):
    return await nursery.start(Server().serve)


@pytest.fixture
async def api(daemon, server, monkeypatch):
    """`api.models` lets a test ask what a turn would."""
    made, make = [], Models.__init__
    monkeypatch.setattr(
        Models, "__init__", lambda *args, **more: made.append(args[0]) or make(*args, **more)
    )
    # So that a busy machine cannot make a fact late.
    monkeypatch.setattr(handle, "FACTS_SECONDS_MAX", 60)
    monkeypatch.setattr(handle, "FACTS_LISTING_SECONDS_MAX", 60)
    api = await daemon.start()
    await api.use_model(server.url, api_key=KEY)
    (api.models,) = made
    return api


async def rows(api, **query):
    page = await api.get("/models", provider_profile="test", **query)
    return {item["id"]: item for item in page["items"]}


async def row(api, model):
    (found,) = (await rows(api, model=model)).values()
    return found


def windows(found):
    return tuple(found[f"{kind}_context_tokens"] for kind in ("default", "effective", "max"))


def target(api, model):
    return target_for(api.models._settings.latest, "test", model)


async def facts(api, model):
    session = SimpleNamespace(provider_profile="test", model=model, effort=None)
    return (await api.models.prepare(session)).facts


async def cost(api, model, prompt, completion, cached=None, written=None):
    await facts(api, model)
    tokens = Tokens(
        prompt=prompt,
        cached_prompt=cached,
        completion=completion,
        cache_write=written,
        reasoning=completion,
    )
    return api.models.cost_usd(target(api, model), tokens)


async def raise_cap(api, model, value=True):
    patch = {"raised_caps": {(await row(api, model))["cap_key"]: value}}
    return (await api.patch_settings("models", patch)).json


async def test_a_plain_list_comes_in_order_with_unknown_facts_null(api, server):
    server.lists("b", "a", "b")
    listed = await rows(api)
    assert list(listed) == ["a", "b"]
    a = listed["a"]
    assert windows(a) == (None, None, None)
    assert (a["max_output_tokens"], a["prices"], a["cache_policy"]["ttl_seconds"]) == (None,) * 3
    assert (a["label"], a["source"], a["input_modalities"]) == ("a", "endpoint", [])
    assert a["observed_at"] and a["cap_key"] != listed["b"]["cap_key"]
    assert server.targets == ["/v1/models"]
    assert dict(server.requests[0].headers)[b"authorization"] == f"Bearer {KEY}".encode()


async def test_a_gemini_model_is_the_same_with_or_without_its_prefix(api, server):
    server.lists({"id": "models/gemini-2.5-flash", "display_name": "Flash"})
    bare = await cost(api, "gemini-2.5-flash", 1000, 100)
    assert bare and await cost(api, "models/gemini-2.5-flash", 1000, 100) == bare
    assert (await row(api, "gemini-2.5-flash"))["label"] == "Flash"


async def test_a_window_ends_at_the_input_limit_where_the_rest_is_kept_for_output(api, server):
    server.lists(*({"id": name, "context_length": 400_000} for name in ("openai/gpt-5", "other")))
    for name, tokens in [("gpt-5", 272_000), ("openai/gpt-5", 272_000), ("other", 400_000)]:
        await raise_cap(api, name)
        assert windows(await row(api, name)) == (tokens,) * 3
        assert (await facts(api, name)).context_tokens == tokens


async def test_a_profiles_price_is_shown_for_its_model_alone(api, server):
    server.lists("scripted", "other")
    await api.use_model(server.url, prices={"scripted": {"input": 1, "output": 2, "cache_read": 0}})
    listed = await rows(api)
    (tier,) = listed["scripted"]["prices"]
    assert (tier["input"], tier["output"], tier["cached_input"]) == (1, 2, 0)
    assert listed["other"]["prices"] is None


async def test_pages_cover_the_list_and_a_token_serves_only_its_query(api, server):
    server.lists(*"edcba")
    query, seen = {"provider_profile": "test", "limit": 2}, []
    page = first = await api.get("/models", **query)
    while seen.extend(item["id"] for item in page["items"]) or page["next"]:
        page = await api.get("/models", **query, next=page["next"])
    assert seen == list("abcde")
    other = await api.request("GET", "/models", **query | {"limit": 3}, next=first["next"])
    assert other.status == 400


async def test_anthropic_is_read_to_its_last_page(api, server):
    yes, no = {"supported": True}, {"supported": False}
    described = {
        "id": "poet-20260101",
        "display_name": "Poet",
        "max_input_tokens": 200_000,
        "max_tokens": 64_000,
        "capabilities": {"image_input": yes, "effort": {"low": yes, "high": yes, "max": no}},
    }

    async def pages(query):
        if query.get("after_id") == "first":
            return {"data": [described], "has_more": False, "last_id": described["id"]}
        return {"data": [{"id": "first"}], "has_more": True, "last_id": "first"}

    server.routes["/v1/models"] = pages
    await api.use_model(server.url, extension="anthropic", protocol="responses")
    assert list(await rows(api)) == ["first", "poet-20260101"]
    poet = await row(api, "poet")
    assert (poet["label"], [e["id"] for e in poet["efforts"]]) == ("Poet", ["low", "high"])
    assert await facts(api, "poet") == Facts(200_000, 64_000, accepts_images=True)
    headers = dict(server.requests[0].headers)
    assert headers[b"x-api-key"] == KEY.encode() and b"anthropic-version" in headers


async def test_a_list_that_never_ends_is_cut_off(api, server):
    async def endless(query):
        name = query.get("after_id", "") + "m"
        return {"data": [{"id": name}], "has_more": True, "last_id": name}

    server.routes["/v1/models"] = endless
    assert len(await rows(api)) == discovery.PAGES_MAX


async def test_openrouter_gives_its_own_limits_and_prices(api, server):
    described = {
        "id": "acme/coder",
        "context_length": 65536,
        "top_provider": {"max_completion_tokens": 8192},
        "architecture": {"input_modalities": ["text"]},
        "pricing": {"prompt": "0.000002", "completion": "0.00001", "input_cache_read": "0"},
    }
    server.lists(described, {"id": "auto", "pricing": {"prompt": "-1", "completion": "-1"}})
    assert await facts(api, "acme/coder") == Facts(65536, 8192, accepts_images=False)
    spent = await cost(api, "acme/coder", 1000, 100, cached=400, written=100)
    assert spent == pytest.approx((600 * 2 + 100 * 10) / 1e6)
    assert await cost(api, "acme/coder", None, None) is None
    assert await cost(api, "auto", 1000, 100) is None


async def test_llama_cpp_has_the_size_of_a_slot_under_any_name(api, server):
    server.lists({"id": "m.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 131072}})
    props = {"default_generation_settings": {"n_ctx": 4096}, "modalities": {"vision": False}}
    server.routes["/props"] = props
    assert await facts(api, "gpt-4o") == Facts(4096, None, accepts_images=False)
    assert await cost(api, "gpt-4o", 1000, 100) is None
    await raise_cap(api, "m.gguf")
    assert windows(await row(api, "m.gguf")) == (4096, 4096, 131072)


async def test_a_training_size_is_only_a_maximum(api, server):
    server.lists({"id": "m", "owned_by": "llamacpp", "meta": {"n_ctx_train": 131072}})
    server.routes["/props"] = 500
    assert windows(await row(api, "m")) == (None, None, 131072)


async def test_a_llama_cpp_router_is_not_made_to_load_a_model(api, server):
    states = ("unloaded", "loaded")
    server.lists(*({"id": s, "owned_by": "llamacpp", "status": {"value": s}} for s in states))
    server.routes["/props"] = {"default_generation_settings": {"n_ctx": 8192}}
    listed = await rows(api)
    assert [listed[name]["effective_context_tokens"] for name in states] == [None, 8192]
    assert server.targets == ["/v1/models", "/props?model=loaded&autoload=false"]


async def test_vllm_and_lm_studio_tell_their_loaded_sizes(api, server, daemon):
    server.lists({"id": "m", "owned_by": "vllm", "max_model_len": 32768})
    assert windows(await row(api, "m")) == (32768, 32768, 32768)
    server.lists({"id": "m", "owned_by": "organization_owner"})
    details = {"id": "m", "type": "vlm", "max_context_length": 65536, "loaded_context_length": 8192}
    server.routes["/api/v0/models"] = {"data": [details]}
    daemon.clock.offset_ms += handle.BROWSING_AGE_MS_MAX
    found = await row(api, "m")
    assert (windows(found), found["input_modalities"]) == ((8192, 8192, 65536), ["text", "image"])


async def test_ollama_is_asked_again_once_the_model_may_have_loaded(api, server, daemon):
    server.lists({"id": "qwen:latest", "owned_by": "library"})
    server.routes["/api/ps"] = {"models": []}
    assert (await facts(api, "qwen")).context_tokens is None
    server.routes["/api/ps"] = {"models": [{"name": "qwen:latest", "context_length": 4096}]}
    daemon.clock.offset_ms += discovery.SELF_HOSTED_AGE_MS_MAX
    assert (await facts(api, "qwen")).context_tokens == 4096


async def test_a_gateway_has_a_hosted_models_facts_only_under_its_exact_name(api, server):
    server.lists("gpt-4o", "claude-sonnet-4-5-distilled-q4")
    listed = await rows(api)
    assert (windows(listed["gpt-4o"]), listed["gpt-4o"]["source"]) == (
        (128_000,) * 3,
        "genai-prices",
    )
    (prices,) = listed["gpt-4o"]["prices"]
    assert (prices["input"], prices["cached_input"], prices["output"]) == (2.5, 1.25, 10)
    namesake = listed["claude-sonnet-4-5-distilled-q4"]
    assert (windows(namesake), namesake["prices"]) == ((None,) * 3, None)


async def test_cost_follows_the_cache_and_the_long_context_tier(api):
    short = await cost(api, "claude-sonnet-4-5", 200_000, 1000, cached=150_000, written=40_000)
    assert short == pytest.approx((10_000 * 3 + 150_000 * 0.3 + 40_000 * 3.75 + 1000 * 15) / 1e6)
    long = await cost(api, "claude-sonnet-4-5", 200_001, 1000)
    assert long == pytest.approx((200_001 * 6 + 1000 * 22.5) / 1e6)


async def test_the_ordinary_window_ends_where_the_price_rises_unless_the_cap_is_raised(api):
    ordinary = windows(await row(api, "gpt-5.4"))
    assert ordinary[0] == ordinary[1] == pytest.approx(272_000, abs=1)
    change = await raise_cap(api, "gpt-5.4")
    assert change["application"]["composition_changed"] is False
    raised = await row(api, "gpt-5.4")
    assert (raised["raised"], windows(raised)) == (True, (ordinary[0], 1_050_000, 1_050_000))
    assert (await facts(api, "gpt-5.4")).context_tokens == 1_050_000
    assert not (await row(api, "gpt-5.5"))["raised"]
    for value, kept in ((False, [False]), (None, [])):
        caps = (await raise_cap(api, "gpt-5.4", value))["resource"]["value"]["raised_caps"]
        assert (list(caps.values()), windows(await row(api, "gpt-5.4"))) == (kept, ordinary)


async def test_a_profile_beats_the_endpoint_and_for_a_while_an_overflow_beats_both(
    api, server, daemon
):
    server.lists({"id": "m", "max_model_len": 32768, "max_output_tokens": 4096})
    await api.use_model(server.url, context_tokens=20_000, max_output_tokens=1000)
    assert await facts(api, "m") == Facts(20_000, 1000, accepts_images=None)
    api.models.learn_window(target(api, "m"), 8000)
    assert windows(await row(api, "m")) == (32768, 8000, 32768)
    assert (await facts(api, "other")).context_tokens == 20_000
    daemon.clock.offset_ms += handle.LEARNED_AGE_MS_MAX
    assert (await facts(api, "m")).context_tokens == 20_000


async def test_a_profiles_timeouts_reach_its_target(api, server):
    await api.use_model(server.url, first_token_timeout_ms=1500, idle_timeout_ms=250)
    assert (target(api, "m").first_token_seconds, target(api, "m").silence_seconds) == (1.5, 0.25)


async def test_turns_share_one_fetch_and_keep_its_answer_through_a_failure(api, server, daemon):
    async def look():
        assert (await facts(api, "m")).context_tokens == 9000

    server.lists({"id": "m", "context_length": 9000})
    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(look)
    await look()
    assert len(server.requests) == 1
    server.routes["/v1/models"] = 500
    for passed_ms, requests in (
        (discovery.HOSTED_AGE_MS_MAX, 2),
        (0, 2),
        (discovery.FAILURE_AGE_MS_MAX, 3),
    ):
        daemon.clock.offset_ms += passed_ms
        await look()
        assert len(server.requests) == requests


async def test_a_silent_endpoint_does_not_hold_up_a_turn(api, server, monkeypatch):
    async def silence(query):
        await trio.Event().wait()

    monkeypatch.setattr(handle, "FACTS_LISTING_SECONDS_MAX", 0.05)
    server.routes["/v1/models"] = silence
    assert (await facts(api, "gpt-4o")).context_tokens == 128_000


async def test_a_turn_interrupted_while_fetching_leaves_the_next_free_to_ask(api, server):
    async def interrupt(query):
        turn.cancel()
        await trio.Event().wait()

    server.routes["/v1/models"] = interrupt
    with trio.CancelScope() as turn:
        await facts(api, "m")
    server.lists({"id": "m", "context_length": 9000})
    assert (await facts(api, "m")).context_tokens == 9000


@pytest.mark.parametrize(
    "answer",
    [401, 307, b"<html>", b"[" * 5000, {"data": "none"}, {"data": [{"id": "m" * 20_000}]}],
    ids=["refused", "redirected", "html", "deep", "no list", "too large"],
)
async def test_a_manual_id_works_when_the_endpoint_will_not_list(api, server, monkeypatch, answer):
    monkeypatch.setattr(discovery, "BODY_BYTES_MAX", 10_000)
    server.routes["/v1/models"] = answer
    response = await api.request("GET", "/models", provider_profile="test")
    assert response.code == (503, "models_unavailable") and KEY.encode() not in response.body
    mine = await row(api, "m" * 512)
    assert (mine["source"], mine["observed_at"]) == ("manual", None)
    assert set(server.targets) == {"/v1/models"}


async def test_an_endpoint_with_no_list_shows_the_profiles_own_model(api):
    assert list(await rows(api)) == ["scripted"]


async def test_nonsense_in_a_row_is_dropped(api, server):
    nonsense = {
        "id": "odd",
        "name": "n" * 300,
        "owned_by": [],
        "context_length": True,
        "context_window": 10**18,
        "max_model_len": -1,
        "meta": "none",
        "architecture": {"input_modalities": ["", 5, "x" * 101]},
        "pricing": {"prompt": "nan", "completion": "free"},
    }
    server.routes["/v1/models"] = [nonsense, None, 7, {"id": 7}, {"id": ""}, {"id": "\x1b[2J"}]
    (odd,) = (await rows(api)).values()
    assert (odd["label"], odd["input_modalities"], odd["prices"]) == ("odd", [], None)
    assert windows(odd) == (None, None, None)


async def test_only_a_providers_own_endpoint_is_sent_a_saved_key(api, server, monkeypatch):
    for name in DEFAULT_ENDPOINTS:
        monkeypatch.setitem(DEFAULT_ENDPOINTS, name, server.url)
    server.lists("m")
    await api.get("/models", provider="openai")
    await api.get("/models", provider="openai", endpoint=server.url)
    assert [b"authorization" in dict(r.headers) for r in server.requests] == [True, False]


async def test_a_query_must_name_exactly_one_source(api, server):
    here = {"endpoint": server.url}
    for query in (
        {},
        here,
        {"provider_profile": "absent"},
        {"provider_profile": "test", **here},
        {"provider_profile": "test", "provider": "openai"},
        {"provider_profile": "test", "host": "h"},
        {"provider": "unheard-of", **here},
        {"provider": "openai", "endpoint": server.url.replace("//", "//me:password@")},
        {"view": "cache-policy", "provider_profile": "test"},
    ):
        response = await api.request("GET", "/models", **query)
        assert response.code == (400, "invalid_request") and b"me:password" not in response.body
    assert server.requests == []


async def test_the_first_cache_policy_that_fits_is_matched_whatever_the_page(api):
    async def matched(**query):
        page = await api.get("/models", view="cache-policy", limit=1, **query)
        return page["matched"] and page["matched"]["tiers"][0]["seconds"]

    assert await matched(host="api.openai.com", model="gpt-5.6") == 1800
    assert await matched(host="api.openai.com", model="gpt-4o", extension="openai") == 300
    assert await matched(host="localhost", model="gpt-4o") is None
    query = {"view": "cache-policy", "limit": 2}
    first = await api.get("/models", **query)
    last = await api.get("/models", **query, next=first["next"])
    whole = await api.get("/models", view="cache-policy")
    assert (first["entries"] + last["entries"], last["next"]) == (whole["entries"], None)
    priors = (await api.get("/settings", group="models"))["cache_ttl_priors"]
    assert ("anthropic", 300) in [(prior["provider"], prior["ttl_seconds"]) for prior in priors]
