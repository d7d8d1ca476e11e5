"""The client's side of the protocol, against a real daemon behind a relay that misbehaves."""

import json
import os
import re
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import h11
import pytest
import trio

from daemon.client import link
from daemon.client.api import Client, new_id
from daemon.client.errors import ClientError, ProtocolError, Unavailable
from daemon.client.events import MissingReset, Other, read_batch
from daemon.client.shapes import Cursor
from daemon.home import Home
from owners.session.reader import Watch
from tests.support.api import Session
from tests.support.cli import delegating
from tests.support.http import LOST, Peer, connect
from tests.support.issuer import Issuer
from tests.support.model import obliging
from tests.support.policy import set_policy

GENERATION = "A" * 22
PROBLEM = {"code": "some_code", "detail": "Some detail."}


class Relay:
    """Takes the daemon's place in daemon.json. Each hook may change or drop what passes."""

    def __init__(self, port):
        self.requests = []
        self.before = self._nothing
        """Awaited with each request's line. It may answer with a status and a body."""
        self.on_reply = lambda line, body: body
        self.on_batch = lambda line, batch: batch
        """Like `on_reply`, it cuts the connection by returning None."""
        self._port, self._watchers = port, []

    async def _nothing(self, line):
        return None

    def sent(self, pattern):
        return [request for request in self.requests if re.match(pattern, request[0])]

    def cut_watches(self):
        for scope in self._watchers:
            scope.cancel()

    async def handle(self, stream):
        client = Peer(stream, h11.SERVER)
        with suppress(*LOST), await connect(self._port) as daemon:
            if not isinstance(head := await client.next_event(), h11.Request):
                return
            body, target = await client.read_body(), head.target.decode()
            is_watch = (b"accept", b"text/event-stream") in head.headers
            line = f"{'WATCH' if is_watch else head.method.decode()} {target}"
            self.requests.append((line, body))
            if answer := await self.before(line):
                await self._answer(client, *answer)
                return
            headers = dict(head.headers) | {b"host": b"127.0.0.1:%d" % self._port}
            request = h11.Request(method=head.method, target=target, headers=list(headers.items()))
            await daemon.send(request, h11.Data(data=body), h11.EndOfMessage())
            response = await daemon.read_head()
            if is_watch and response.status == 200:
                await self._pass_batches(line, daemon, client)
            elif (reply := self.on_reply(line, json.loads(await daemon.read_body()))) is not None:
                await self._answer(client, response.status, reply, response.headers.get("etag"))

    async def _answer(self, client, status, body, etag=None):
        data = json.dumps(body).encode()
        headers = [("Content-Length", str(len(data))), *([("ETag", etag)] if etag else [])]
        await client.send(h11.Response(status_code=status, headers=headers), h11.Data(data=data))

    async def _pass_batches(self, line, daemon, client):
        headers, buffer = [("Content-Type", "text/event-stream")], b""
        await client.send(h11.Response(status_code=200, headers=headers))
        with trio.CancelScope() as scope:
            self._watchers.append(scope)
            while isinstance(event := await daemon.next_event(), h11.Data):
                *frames, buffer = (buffer + event.data).split(b"\n\n")
                for frame in frames:
                    if (batch := self.on_batch(line, json.loads(frame[6:]))) is None:
                        return
                    data = b": a comment\r\ndata: %b\r\n\r\n" % json.dumps(batch).encode()
                    await client.send(h11.Data(data=data))


@pytest.fixture
async def relay(nursery, api, home):
    relay = Relay(urlsplit(api.record["url"]).port)
    (listener,) = await nursery.start(partial(trio.serve_tcp, relay.handle, 0, host="127.0.0.1"))
    url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
    misinform(home, url=url)
    return relay


def misinform(home, **changes):
    """Changes what clients read in daemon.json. The daemon would stop if it saw a new time."""
    before = (record := home / "daemon.json").stat()
    record.write_text(json.dumps(json.loads(record.read_text()) | changes))
    os.utime(record, ns=(before.st_atime_ns, before.st_mtime_ns))


def once(pattern, change):
    """A hook that changes the first thing to pass under a matching request."""
    fired = []

    def hook(line, passing):
        if fired or not re.match(pattern, line):
            return passing
        fired.append(line)
        return change(passing)

    return hook


def answering(pattern, *answers):
    answers = list(answers)

    async def before(line):
        return answers.pop(0) if answers and re.match(pattern, line) else None

    return before


class Outage:
    """Cuts the watch and holds back the next, whose cursor the daemon then cannot replay."""

    def __init__(self, relay):
        self.began, self.over = trio.Event(), trio.Event()
        self._relay, self._before = relay, relay.before
        relay.before = self._hold
        relay.cut_watches()

    async def _hold(self, line):
        if line.startswith("WATCH"):
            self.began.set()
            await self.over.wait()
        return await self._before(line)


@pytest.fixture
def no_replay(monkeypatch):
    """Every watch that reconnects gets a reset."""
    real = Watch.__init__
    monkeypatch.setattr(
        Watch, "__init__", lambda self, seen, _, *rest: real(self, seen, None, *rest)
    )


@pytest.mark.parametrize("lost", [r"PUT /sessions/[^/]+$", r"PUT .*/inputs/"])
async def test_a_put_whose_reply_is_lost_is_repeated_exactly(creche, relay, model, api, lost):
    model.script, relay.on_reply = obliging, once(lost, lambda _: None)
    run = await creche("run", "hi")
    assert (run.status, run.out) == (0, "You said: hi\n")
    first, second = relay.sent(lost)
    assert first == second
    assert (len((await api.get("/sessions"))["items"]), len(model.requests)) == (1, 1)


async def test_an_id_that_another_intent_has_taken_is_a_conflict(session, home, workspace):
    create = partial(Client(link.Link(Home(home))).create_session, session.id, str(workspace))
    assert (await trio.to_thread.run_sync(create)).id == session.id
    with pytest.raises(ClientError, match="different session"):
        await trio.to_thread.run_sync(create, "another-model")


async def test_a_cancellation_whose_reply_is_lost_is_not_repeated(creche, relay, model):
    relay.on_reply = once("POST", lambda _: None)
    run = await creche.start("run", "hi")
    await (await model.asked()).text("So far")
    await run.says("So far")
    run.ctrl_c()
    await run.ended()
    assert (run.status, run.out, len(relay.sent("POST"))) == (130, "So far\n", 1)


async def test_a_second_ctrl_c_does_not_wait_for_the_daemon(creche, relay, model):
    run = await creche.start("run", "hi")
    await (await model.asked()).text("So far")
    await run.says("So far")
    asked = trio.Event()

    async def never(line):
        asked.set()
        await trio.sleep_forever()

    relay.before = never
    run.ctrl_c()
    await asked.wait()
    run.ctrl_c()
    await run.ended()
    assert (run.status, run.out) == (130, "So far\n")
    assert "may still be running" in run.err


async def test_a_profile_whose_reply_is_lost_is_read_and_not_sent_again(creche, relay, model, api):
    await api.patch_settings("providers", {"default_profile": None})
    model.script, relay.on_reply = obliging, once("PATCH", lambda _: None)
    assert (await creche("run", "hi", OPENAI_BASE_URL=model.url)).status == 0
    assert len(relay.sent("PATCH")) == 1


async def test_a_busy_daemon_is_asked_again(creche, relay, model):
    model.script = obliging
    relay.before = answering("GET /settings", (503, PROBLEM), (503, PROBLEM))
    assert (await creche("run", "hi")).status == 0


async def test_a_long_wait_for_the_daemon_is_explained(creche, relay, model):
    model.script = obliging
    relay.before = answering("GET /settings", *[(503, PROBLEM)] * 1000)
    run = await creche.start("run", "hi")
    await run.says("Waiting to try again: Some detail.")
    relay.before = answering("GET /settings")
    assert (await run.ended()).status == 0 and run.err.count("Some detail.") == 1


async def test_broken_settings_are_reported_and_not_asked_for_again(creche, relay, home):
    (home / "settings.json").write_text("{")
    run = await creche("run", "hi")
    assert (run.status, len(relay.sent("GET /settings"))) == (1, 1)
    assert "settings.json" in run.err


async def test_an_edit_whose_reply_is_lost_is_not_repeated(creche, relay, session):
    relay.on_reply = once("PATCH", lambda _: None)
    run = await creche("run", "-s", session.id, "-m", "other", "hi")
    assert (run.status, len(relay.sent("PATCH")), relay.sent("PUT .*/inputs/")) == (1, 1, [])
    assert "may or may not have changed" in run.err


async def test_the_key_is_not_sent_with_the_environment(creche, relay, model):
    model.script = obliging
    await creche("run", "hi", OPENAI_API_KEY="sk-hush", ANTHROPIC_API_KEY="sk-hush", PROJECT="ours")
    ((_, body),) = relay.sent("PUT .*/environment")
    assert json.loads(body)["variables"]["PROJECT"] == "ours" and b"sk-hush" not in body


async def test_a_run_with_no_children_asks_after_them_once_at_most(creche, relay, model):
    model.script, prompt = obliging, '@python {"code": "1"}'
    first = await creche("run", prompt)
    assert len(relay.sent(".*family_id")) <= 1
    relay.requests.clear()
    await creche("run", "-s", first.session_id, prompt)
    assert [line.split()[0] for line, _ in relay.sent(".*family_id")] == ["GET"]


async def test_what_a_family_did_while_its_streams_were_cut_is_caught_up_on(
    creche, relay, model, api, no_replay
):
    run = await delegating(creche, model, "a")
    outage = Outage(relay)
    await outage.began.wait()
    await (await model.asked("a")).answer("done")
    await (await model.asked("boss")).answer("Thanks.")
    await Session(api, run.session_id).idle()
    outage.over.set()
    await run.ended()
    assert (run.status, run.out, run.err.count("[a] ended")) == (0, "Thanks.\n", 1)


async def test_a_woken_turn_that_fails_unseen_is_reported_with_its_cause(
    creche, relay, model, api, no_replay
):
    run = await delegating(creche, model, "a")
    outage = Outage(relay)
    await outage.began.wait()
    await (await model.asked("a")).answer("done")
    await (await model.asked("boss")).refuse(401, "Bad key")
    await Session(api, run.session_id).idle()
    outage.over.set()
    await run.ended()
    assert run.status == 1 and "The turn failed" in run.err and "Bad key" in run.err


async def test_totals_that_cannot_be_read_do_not_cost_the_answer(creche, relay, model):
    model.script = obliging
    relay.before = answering(r"GET /sessions/[^/]+\?tail", (503, PROBLEM))
    run = await creche("run", "--json", "hi")
    report = json.loads(run.out)
    assert (run.status, report["answer"], report["spent"]) == (0, "You said: hi", None)


async def test_patience_with_a_busy_daemon_runs_out(relay, home, monkeypatch):
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 0.2)
    relay.before = answering("GET /sessions", *[(503, PROBLEM)] * 1000)
    with pytest.raises(Unavailable, match="Some detail"):
        await trio.to_thread.run_sync(Client(link.Link(Home(home))).session, new_id())


@pytest.mark.parametrize("status", [410, 429])
async def test_a_refused_input_is_not_sent_again(creche, relay, status):
    relay.before = answering("PUT .*/inputs/", (status, PROBLEM))
    run = await creche("run", "hi")
    assert (run.status, len(relay.sent("PUT .*/inputs/"))) == (1, 1)
    assert "Some detail." in run.err


async def test_a_refused_token_is_not_taken_for_an_absent_daemon(creche, api, home):
    misinform(home, token="wrong-token")
    for run in (await creche("run", "hi"), await creche("status")):
        assert run.status == 1 and "refused the token" in run.err
        assert "not running" not in run.out and "wrong-token" not in run.out + run.err


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda server: {"protocol": 4}, "protocol 4"),
        (lambda server: server | {"capabilities": {"session_replay": 1}}, "session_replay 2"),
        (lambda server: {k: v for k, v in server.items() if k != "state"}, "Server.state"),
        (lambda server: server | {"instance_id": None}, "Server.instance_id"),
    ],
)
async def test_a_daemon_that_does_not_fit_is_named_and_sent_no_more(creche, relay, change, named):
    relay.on_reply = lambda line, body: change(body)
    run = await creche("run", "hi")
    assert run.status == 1 and named in run.err
    assert relay.requests == [("GET /server", b"")]


async def test_new_fields_are_ignored(creche, relay, model):
    model.script = obliging
    relay.on_reply = relay.on_batch = lambda line, body: body | {"novelty": 1}
    assert (await creche("run", "hi")).out == "You said: hi\n"


async def test_a_cut_stream_resumes_from_its_cursor(creche, relay, model):
    run = await creche.start("run", "hi")
    request = await model.asked()
    await request.text("one ")
    await run.says("one ")
    relay.cut_watches()
    await request.answer("two")
    await run.ended()
    assert run.out == "one two\n" and run.err.count("one") == run.err.count("one two") == 1
    first, second = (re.search(r"after_seq=(\d+)", line) for line, _ in relay.sent("WATCH"))
    assert int(first[1]) < int(second[1])


async def test_a_reset_shows_what_was_missed_and_nothing_twice(
    creche, relay, model, api, no_replay
):
    run = await creche.start("run", "hi")
    request = await model.asked()
    await request.text("Let me ")
    await run.says("Let me ")
    outage = Outage(relay)
    await request.text("look.")
    await request.call(*[("shell", {"command": f"echo $((1000 + {n}))"}) for n in range(110)])
    request = await model.asked()
    await request.answer("All seen.")
    await outage.began.wait()
    outage.over.set()
    await run.ended()
    assert (run.status, run.out) == (0, "All seen.\n")
    assert run.err.count("Let me") == run.err.count("Let me look.\n") == 1
    assert re.findall(r"^  (\d+)$", run.err, re.M) == [str(1000 + n) for n in range(110)]


@pytest.mark.parametrize("expired", [0, 1])
async def test_long_active_output_is_fetched(creche, relay, model, session, no_replay, expired):
    gone = (410, {"code": "active_output_expired", "detail": "Gone."})
    relay.before = answering("GET .*/active-output/", *[gone] * expired)
    run = await creche.start("run", "-s", session.id, "hi")
    request = await model.asked()
    await request.text("Début ")
    await run.says("Début ")
    outage, long = Outage(relay), "é" * 200_000 + "!"
    async with session.watch() as watch:
        await request.text(long)
        await watch.until("text", lambda data: data["text"].endswith("!"))
    outage.over.set()
    await run.says("é!")
    await request.answer(" Fin")
    await run.ended()
    assert run.out == f"Début {long} Fin\n" and run.progress.endswith(f"\n{run.out}")
    assert len(relay.sent("GET .*/active-output/")) == 2 + expired


async def test_a_new_generation_without_a_reset_is_retried_with_no_cursor(creche, relay, model):
    model.script = obliging
    relay.on_batch = once("WATCH", lambda batch: batch | {"generation": GENERATION})
    assert (await creche("run", "hi")).out == "You said: hi\n"
    assert ["after_seq" in line for line, _ in relay.sent("WATCH")] == [True, False]


async def test_a_second_generation_without_a_reset_is_reported(creche, relay):
    relay.on_batch = lambda line, batch: {"generation": GENERATION, "cursor": 0, "events": []}
    run = await creche("run", "hi")
    assert (run.status, len(relay.sent("WATCH"))) == (1, 2)
    assert "without a reset" in run.err and "is stored" in run.err


async def test_a_failure_batch_does_not_move_the_cursor(creche, relay, model):
    model.script, failure = obliging, {"type": "failure", "data": PROBLEM}
    relay.on_batch = once("WATCH", lambda batch: batch | {"cursor": 99, "events": [failure]})
    assert (await creche("run", "hi")).out == "You said: hi\n"
    first, second = relay.sent("WATCH")
    assert first == second


def text(sequence, **more):
    data = {"run_id": "r", "message_id": "m", "text": "hi"} | more
    return {"type": "text", "sequence": sequence, "data": data}


@pytest.mark.parametrize(
    "fault",
    [
        {"cursor": 8, "events": [text(6), text(8)]},
        {"cursor": 5, "events": [text(5)]},
        {"cursor": 4, "events": []},
        {"cursor": 7, "events": [text(6)]},
        {"cursor": 7, "events": [text(6), text(7, text=None)]},
        {"cursor": 6, "events": [{"type": "text", "sequence": 6, "data": {}}]},
        {"cursor": 6, "events": [text(6), {"type": "reset", "data": {}}]},
        {"cursor": 5, "events": [{"type": "reset", "data": {"reason": "initial"}}]},
        {"cursor": 5, "events": [], "snapshot": {}},
        {"cursor": 6, "events": [text(6) | {"type": "error"}]},
        {"cursor": 5, "events": ""},
        {"cursor": 5},
    ],
)
def test_a_bad_batch_is_refused_whole(fault):
    with pytest.raises(ProtocolError) as raised:
        read_batch({"generation": GENERATION} | fault, Cursor(GENERATION, 5))
    assert not isinstance(raised.value, MissingReset)


def test_an_unknown_event_moves_the_cursor():
    batch = {"generation": GENERATION, "cursor": 6, "events": [text(6) | {"type": "novel"}]}
    ((event, cursor),) = read_batch(batch, Cursor(GENERATION, 5))
    assert isinstance(event, Other) and cursor.sequence == 6


@pytest.mark.parametrize("url", ["http://elsewhere.invalid/x", "//elsewhere.invalid/x"])
def test_a_reference_to_another_origin_is_not_followed(home, url):
    with pytest.raises(ProtocolError):
        Client(link.Link(Home(home))).content(url)


@pytest.mark.parametrize(
    ("command", "group"),
    [
        ("provider add new --endpoint openai --key-env KEY", "providers"),
        ("provider remove test", "providers"),
        ("mcp add new --no-check -e KEY -- server", "mcp"),
    ],
)
async def test_a_lost_reply_to_a_patch_is_settled_by_reading(creche, api, relay, command, group):
    before, relay.on_reply = await api.get("/settings", group=group), once("PATCH", lambda _: None)
    result = await creche(*command.split(), KEY="sk-hush")
    assert (result.status, len(relay.sent("PATCH"))) == (0, 1)
    assert await api.get("/settings", group=group) != before


async def test_a_new_key_that_never_arrived_is_not_taken_for_saved(creche, relay):
    relay.before = answering("PATCH", (503, PROBLEM))
    result = await creche("provider", "add", "test", "--update", "--key-env", "KEY", KEY="sk-new")
    assert result.status == 0
    assert creche.saved("creds.json")["providers"]["test"]["api_key"] == "sk-new"


@pytest.mark.parametrize(("rival", "status"), [("other", 0), ("mine", 1)])
async def test_a_patch_that_loses_a_race_is_decided_again(creche, api, relay, model, rival, status):
    async def before(line):
        if line.startswith("PATCH") and len(relay.sent("PATCH")) == 1:
            theirs = {"extension": "openai", "model": "theirs"}
            await api.patch_settings("providers", {"profiles": {rival: theirs}})

    relay.before = before
    result = await creche("provider", "add", "mine", "--endpoint", model.url)
    profiles = (await api.get("/settings", group="providers"))["profiles"]
    assert (result.status, profiles[rival]["model"], "mine" in profiles) == (status, "theirs", True)


async def test_a_run_goes_on_after_a_failed_reload(creche, relay, model, workspace):
    model.script = obliging
    session_id = (await creche("run", "hi")).session_id
    (workspace / "AGENTS.md").write_text("Be brief.")
    failed = {"state": "failed", "restart_required": False, "warnings": [], "failure": PROBLEM}
    relay.before = answering("POST .*/reload", (200, {"session": failed}))
    run = await creche("run", "-s", session_id, "again")
    assert (run.status, run.out) == (0, "You said: again\n") and "Some detail." in run.err


async def test_a_login_whose_reply_was_lost_is_repeated_under_its_id(creche, relay, nursery):
    issuer = await nursery.start(Issuer().serve)
    issuer.device_user, relay.on_reply = "ada", once("PUT /auth", lambda _: None)
    form = ("--issuer", issuer.url, "--client-id", issuer.CLIENT)
    assert (await creche("login", "oauth", *form, "--device")).status == 0
    first, second = relay.sent("PUT /auth")
    assert first == second and issuer.paths.count("/device") == 1


async def test_a_post_whose_reply_is_lost_is_not_repeated(creche, relay, session):
    relay.on_reply = once("POST", lambda _: None)
    added = await creche("hook", "add", "ci", "-s", session.id)
    assert added.status == 1 and "rotate its secret" in added.err and len(relay.sent("POST")) == 1


@pytest.mark.parametrize(("verb", "method"), [("done", "PATCH"), ("remove", "DELETE")])
async def test_a_lost_reply_to_a_change_is_settled_by_reading(creche, relay, verb, method):
    item = await creche.json("work", "add", "x")
    relay.on_reply = once(method, lambda _: None)
    assert (await creche("work", verb, item["id"])).status == 0 and len(relay.sent(method)) == 1


async def test_a_pattern_that_someone_adds_meanwhile_is_kept(creche, relay, api):
    async def meddle(line):
        if line.startswith("PATCH") and len(relay.sent("PATCH")) == 1:
            await set_policy(api, approvals={"deny": ["python"]})

    relay.before = meddle
    policy = await creche.json("policy", "--deny", "edit")
    assert policy["approvals"]["deny"] == ["python", "edit"]


async def test_warnings_are_told_once_with_the_way_to_hide_them(creche, relay, api, model):
    notices = [
        {"id": "risk", "kind": "warning", "message": "Take \x1b[2Jcare."},
        {"id": "news", "kind": "info", "message": "Good news."},
    ]
    model.script = obliging
    relay.on_reply = lambda line, body: body | {"notices": notices} if "notices" in body else body
    run, status = await creche("run", "hi"), await creche("status")
    assert run.err.count("Take care.\nTo hide this: creche dismiss risk\n") == 1
    assert "Good news." not in run.err and "Good news." in status.out and "\x1b" not in status.out
    assert [(await creche("dismiss", name)).status for name in ("risk", "other")] == [0, 1]
    assert (await api.get("/settings", group="ui"))["dismissed_notices"] == ["risk"]
