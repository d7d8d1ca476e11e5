"""What users do. Each must run to its end whatever fault strikes, so none relies on a turn."""

import hmac
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from crashtest import host, processes, upgrade
from crashtest.client import Client
from crashtest.faults import DEADLY, DROP
from crashtest.peers import AFTERWARDS, DOWN, FLAKY, HANG, LIMIT, OUTAGE_SECONDS, calls
from crashtest.record import Json, Login, Promise, Value
from crashtest.rig import MARKER, Response

WAITING_INPUTS = 32
BEFORE_THE_DECISION = ("settings.stage.before", "settings.stage.after", "settings.decide.before")
PIXEL = {
    "mime_type": "image/png",
    "data": "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==",  # noqa: E501
}
HALF_WRITTEN = re.compile(r"\.creche-[0-9a-f]+\.tmp")
"""What a `write` or an `edit` that is cut may leave beside its file."""
DAY_MS = 24 * 3600 * 1000
SCHEDULE = "/extensions/schedule"
HOOKS = "/extensions/webhooks"


def _secrets(client: Client, group: str, name: str) -> Json:
    with suppress(FileNotFoundError):
        return json.loads((client.rig.home / "creds.json").read_text()).get(group, {}).get(name, {})
    return {}


def _save(client: Client, value: Value, new: object, group: str, patch: Json) -> None:
    """Where the daemon died says which way a save must have gone."""
    faults, old, sends = len(client.rig.struck), value.settled, []

    def send() -> Response:
        sends.append(len(client.rig.struck))
        return client.patch(f"/settings?group={group}", patch)

    client.change(value, new, send)
    for first in client.rig.struck[faults : faults + 1] if sends[:1] == [faults] else ():
        if first.mode in DEADLY and first.point.startswith(("settings.", "credentials.")):
            was_kept, is_decided = len(sends) == 1, first.point not in BEFORE_THE_DECISION
            how = f"dead at {first.point}, it read {new if was_kept else old}"
            client.require(Promise.SETTINGS, was_kept == is_decided, how)


def use_model(client: Client, *versions: str) -> None:
    def read() -> object:
        profile = client.rig.get("/settings?group=providers")["profiles"].get("p", {})
        return profile.get("model"), _secrets(client, "providers", "p").get("api_key")

    name = "the profile and its key"
    known = (value for value in client.record.values if value.name == name)
    value = next(known, None) or client.watch(Promise.SETTINGS, name, read)
    for model in versions:
        profile = {"extension": "openai", "endpoint": f"{client.peers.url}/v1", "model": model}
        patch = {"default_profile": "p", "profiles": {"p": profile | {"api_key": f"key-{model}"}}}
        _save(client, value, (model, f"key-{model}"), "providers", patch)


def _effect(client: Client, mark: str, folder: Path | None, **more: object) -> tuple[str, Json]:
    client.record.effects[mark] = folder
    if more.get("background"):
        client.record.jobs[mark] = len(client.rig.struck)
    return "shell", {"command": f"echo {mark} >> ran{more.pop('then', '')}", **more}


def _await_jobs(client: Client) -> None:
    """Until each has left its mark, so that no restart of the workload's own can excuse it."""

    def unmarked() -> list[str]:
        due = (mark for mark in client.record.jobs if not client.checker.may_have_been_ended(mark))
        return [mark for mark in due if mark not in client.checker.runs()]

    missing = processes.lasting(unmarked)
    client.require(Promise.TOOLS, client.rig.struck or not missing, f"jobs {missing} never ran")


def conversation(client: Client) -> None:
    client.create({"kind": "new", "workspace": str(client.rig.scratch / "work-late")}, 409)
    client.folder("-late")  # the rejection must stand even so
    session, folder = client.new_session(), client.folder()
    path = f"/sessions/{session}"
    unprepared = client.get(f"{path}/context")["state"]
    client.require(Promise.CONTEXT, unprepared == "pending", "a read has prepared a request")
    name = client.watch(Promise.CONFIGURATION, "the name", lambda: client.status(session)["name"])
    for text in ("one", "two"):
        client.change(
            name, text, lambda t=text: client.patch(f"{path}?view=configuration", {"name": t})
        )
        client.visit(session)
    client.send(session, "Hello. [Paste #1]", pastes=["A line.\n" * 100], images=[PIXEL])
    client.rest()
    client.keep_handles(session)
    stays = _effect(client, "mark-b", folder, then="; sleep 600", background=True)
    wordy = _effect(client, "mark-a", folder, then="; seq 3000")
    client.until_taken(client.send(session, calls(wordy, stays)))
    client.send(session, "And meanwhile this.")
    client.rest()
    client.create({"kind": "fork", "source_session_id": session, "checkpoint_id": "c1"})
    compaction = client.surely(lambda: client.rig.request("POST", f"{path}/compaction", {})).json
    client.record.sessions[session].was_compacted = compaction.get("state") == "compacted"
    other = client.new_session()
    given = {MARKER: str(client.rig.scratch), "PATH": "/usr/bin:/bin", "SET": "1", "A_TOKEN": "a"}
    variables = {"variables": given}
    client.surely(lambda: client.rig.request("PUT", f"/sessions/{other}/environment", variables))
    then = '; [ "$SET" ] || touch forgotten; sleep 0.1 $A_TOKEN'  # which goes on record as withheld
    client.send(other, calls(_effect(client, "mark-c", folder, then=then, background=True)))
    client.until(
        "a job's end",
        lambda: not client.status(other)["kernel"]["live_job_count"] and client.is_at_rest(),
    )
    _await_jobs(client)


def _stop_waiting(client: Client, session: str) -> None:
    client.until_held_up(session)
    client.interrupt(session)


def queue(client: Client) -> None:
    session = client.new_session(folder := client.folder())
    client.hang(session)
    waiting = [client.send(session, f"Number {number}.") for number in range(WAITING_INPUTS + 2)]
    client.cancel(waiting[3])
    client.cancel(waiting[0])
    away = folder.with_name("away")
    with client.owing(lambda: away.rename(folder)):
        folder.rename(away)
        client.interrupt(session)
        client.until_held_up(session)
        client.send(session, "Rejected, for want of a workspace.")
    away.rename(folder)
    client.rest()
    with client.owing(lambda: _stop_waiting(client, session)):
        client.until_taken(client.send(session, LIMIT))
        client.until_held_up(session)
        client.restart()
        client.interrupt(session)
    client.rest()
    client.hang(session)
    client.send(session, "Waits through a restart.")
    client.restart()


def outage(client: Client) -> None:
    """Two quick retries, and then an outage that outlasts them, a kill and a stop."""

    def state() -> str:
        return client.rig.get(f"/sessions/{session}/inputs/{cut_off}")["turn"]["state"]

    def wait_it_out() -> None:
        client.surely(client.checker.audit)
        client.forget("the paused turn")
        client.peers.released.set()
        client.rig.clock_ahead_ms += OUTAGE_SECONDS * 1000
        client.restart()

    def is_paused_or_over() -> bool:
        seen = client.status(session)
        cause = seen["status"]["blocking_reason"] or {}
        return cause.get("code") == "outage" or not seen["outstanding"]

    def come_back() -> None:
        client.until_held_up(session)
        wait_it_out()

    session = client.new_session()
    client.send(session, FLAKY)
    client.rest()
    with client.owing(come_back):
        client.until_taken(cut_off := client.send(session, DOWN))
        client.until("the outage", is_paused_or_over)
        found = client.watch(Promise.PAUSE, "the paused turn", state).settled
        is_paused = found == "running" or client.rig.struck
        client.require(Promise.PAUSE, is_paused, f"in an outage, a turn is {found}")
        client.send(session, "Waits through the outage.")
        client.restart()
        client.restart(is_gentle=True)
        wait_it_out()
    client.rest()


def resumed(client: Client) -> None:
    """A parent and its child are cut in a command, and each carries on with another."""

    def task(name: str) -> str:
        afterwards = calls(_effect(client, f"mark-{name}-second", folder))
        first = _effect(client, f"mark-{name}-first", folder, then="; sleep 600")
        return f"{AFTERWARDS}{afterwards}\n{calls(first)}"

    def cut() -> None:
        for id, name in busy():
            client.until("a command's start", lambda id=id, name=name: has_begun(id, name))
        client.restart(is_gentle=True)

    def has_begun(id: str, name: str) -> bool:
        history = client.checker.history(id)
        is_past_it = any(entry["kind"] in ("tool_result", "assistant") for entry in history)
        return is_past_it or f"mark-{name}-first" in client.checker.runs()

    def busy() -> list[tuple[str, str]]:
        sent = [each.session_id for each in client.record.inputs.values()]
        children = [id for id, each in client.record.sessions.items() if "task" in each.intent]
        return [*((id, "parent") for id in sent), *((id, "child") for id in children)]

    parent = client.new_session(folder := client.folder())
    with client.owing(cut):
        client.send(parent, task("parent"))
        child = {"kind": "child", "parent_id": parent, "address": "child", "name": "child"}
        client.create(child | {"initial_input_id": client.new_id(), "task": task("child")})
        cut()
    client.rest()
    if not client.rig.struck:
        runs = client.checker.runs()
        client.require(Promise.WORK, len(runs) == 4, f"cut work ran only {[*runs]}")


def cron(client: Client) -> None:
    """A night passes, then three with the daemon down, and then the job is run by hand."""

    def runs() -> list[str | None]:
        page = client.rig.get(f"{SCHEDULE}/runs?session_id={template}")
        return [run["session_id"] for run in page["items"]]

    def count() -> object:
        """The clock may fire between two reads."""
        before, rows, after = runs(), client.checker.listed(), runs()
        fresh = {row["id"] for row in rows} - {template}
        is_paired = set(before) <= fresh <= set(after) and len(set(after)) == len(after)
        return len(after) if is_paired else f"{after}, in the sessions {fresh}"

    def expect(number: int, cause: Callable[[], object]) -> None:
        def see_it_run() -> None:
            cause()
            client.until("the job's time", lambda: len(runs()) >= number)

        value.proposed = (number,)
        with client.owing(see_it_run):
            see_it_run()
        value.settled, value.proposed = number, ()
        client.rest()
        newest = client.surely(runs)[0]
        heard = client.surely(lambda: json.dumps(client.checker.history(newest)))
        client.require(Promise.CRON, "mark-nightly" in heard, "a run's session has no prompt")

    template, hour = client.new_session(), (time.gmtime().tm_hour + 12) % 24
    job = {"session_id": template, "kind": "recurring", "prompt": "mark-nightly"}
    job |= {"cron": f"0 {hour} * * *", "timezone": "UTC", "fresh_session": True}
    id = _post_once(client, f"{SCHEDULE}/jobs", job, client.new_id())["resource"]["value"]["id"]
    value = client.watch(Promise.CRON, "the number of runs", count)
    for number, days in ((1, 1), (2, 3)):
        client.surely(client.checker.audit)
        client.rig.clock_ahead_ms += days * DAY_MS
        expect(number, lambda: client.restart())
    expect(3, partial(_post_once, client, f"{SCHEDULE}/jobs/{id}/runs", {}, client.new_id()))


def _post_once(client: Client, path: str, body: Json, key: str) -> Json:
    response = client.surely(lambda: client.rig.request("POST", path, body, Idempotency_Key=key))
    client.require(Promise.CRON, response.status < 300, f"{path} got {response.json}")
    return response.json


def mcp(client: Client) -> None:
    """A server is probed and saved. Each of its tools leaves a mark, and one then ends it."""

    def read() -> object:
        definition = client.rig.get("/settings?group=mcp")["definitions"].get("s", {})
        return definition.get("command"), _secrets(client, "mcp", "s").get("environment")

    folder, options = client.folder(), client.rig.scratch / "server.json"
    marks = ["mark_a", "mark_b", "crash", "mark_c"]
    options.write_text(json.dumps({"tools": [{"name": m, "inputSchema": {}} for m in marks]}))
    Path(f"{options}.calls").symlink_to(folder / "ran")
    client.record.effects |= dict.fromkeys(marks, folder)
    definition = {
        "command": sys.executable,
        "arguments": ["-S", str(upgrade.MCP_SERVER), str(options)],
        "environment": {MARKER: {"source": "literal", "value": str(client.rig.scratch)}},
        "secrets": {"environment": (secret := {"K": "an-invented-secret"})},
    }
    server = client.watch(Promise.SETTINGS, "the MCP server and its secret", read)
    _save(client, server, (sys.executable, secret), "mcp", {"definitions": {"s": definition}})
    session = client.new_session()
    for turn in (marks[:2], marks[2:]):
        client.send(session, calls(*((f"mcp__s__{mark}", {}) for mark in turn)))
        client.rest()
    if not client.rig.struck:
        runs = client.checker.runs()
        client.require(Promise.TOOLS, runs == dict.fromkeys(marks, 1), f"a server got {runs}")


def family(client: Client) -> None:
    def spawn(address: str, task: str, parent: str) -> str:
        intent = {"kind": "child", "parent_id": parent, "address": address, "name": address}
        return client.create(intent | {"initial_input_id": client.new_id(), "task": task})

    def workspaces() -> object:
        rows = client.rig.get(f"/sessions?family_id={root}")["items"]
        return {row["workspace"] for row in rows}

    def move(to: Path) -> Response:
        revision = client.status(root)["family_revision"]
        patch = {"workspace": str(to), "family_revision": revision}
        return client.patch(f"/sessions/{root}?view=configuration", patch)

    def delete() -> bool:
        seen = client.rig.request("GET", path := f"/sessions/{doomed}?view=configuration")
        if seen.status == 200:
            query = f"&scope=subtree&family_revision={seen.json['family_revision']}"
            answer = client.rig.request("DELETE", path + query, If_Match=seen.etag)
            return answer.json.get("state") == "complete"
        return True

    def delete_both() -> None:
        sessions = client.record.sessions.values()
        both = [each for each in sessions if each.intent.get("name") in ("doomed", "below")]
        for each in both:
            each.may_be_deleted = True
        client.until("the deletion", delete)
        for each in both:
            each.is_deleted = True

    root = client.new_session()
    spawn("worker", calls(_effect(client, "mark-a", client.folder())), root)
    reply = calls(("message_agent", {"to": "parent", "text": "My result."}))
    client.send(root, calls(("spawn_agent", {"name": "replier", "task": reply})))
    client.rest()
    named = {"name": "recalled"}
    client.send(
        root,
        calls(
            ("spawn_agent", named | {"task": HANG}), ("cancel_agent", named), ("close_agent", named)
        ),
    )
    client.until("the parent's turn", lambda: not client.status(root)["outstanding"])
    client.peers.released.set()
    client.rest()
    client.peers.released.clear()
    busy = spawn("busy", HANG, root)  # so its move must wait
    place = client.watch(Promise.CONFIGURATION, "the family's workspace", workspaces)
    for to in (client.folder("-linked-b"), client.folder("-c")):
        client.change(place, {str(to)}, lambda to=to: move(to))
    client.peers.released.set()
    client.rest()
    client.send(busy, calls(_effect(client, "mark-c", to)))
    client.send(root, calls(_effect(client, "mark-b", to)))
    doomed = spawn("doomed", "Think.", root)
    client.rest()
    client.peers.released.clear()
    with client.owing(delete_both):
        spawn("below", HANG, doomed)
        delete_both()


def settings(client: Client) -> None:
    def read() -> object:
        definition = client.rig.get("/settings?group=mcp")["definitions"].get("s", {})
        return definition.get("command"), _secrets(client, "mcp", "s").get("environment")

    use_model(client, "second", "third")
    server = client.watch(Promise.SETTINGS, "the MCP server and its secret", read)
    for command in ("old", "new"):
        definition = {
            "command": command,
            "enabled": False,
            "secrets": {"environment": {"K": command}},
        }
        _save(client, server, (command, {"K": command}), "mcp", {"definitions": {"s": definition}})
    _save(client, server, (None, None), "mcp", {"definitions": {"s": None}})
    ui = client.watch(Promise.SETTINGS, "ui", lambda: client.rig.get("/settings?group=ui")["tools"])
    _save(client, ui, False, "ui", {"tools": False})


def login(client: Client) -> None:
    def begin() -> str:
        values = {
            "issuer": f"{client.peers.url}/{(id := client.new_id())}",
            "client_id": "c",
            "label": id,
        }
        sent = client.record.logins[id] = Login(
            {"provider": "oauth", "flow": "manual", "values": values}
        )

        def put() -> None:
            instance = client.rig.get("/server")["instance_id"]
            status = client.rig.request("PUT", f"/auth/logins/{id}", sent.body).status
            client.require(Promise.LOGIN, status in (200, 201), f"a login got {status}")
            sent.is_admitted, sent.seen_by = True, sent.seen_by or instance

        client.surely(put)
        client.surely(put)
        return f"/auth/logins/{id}"

    def finish(path: str) -> bool:
        seen = client.rig.request("GET", path)
        if seen.json["state"] == "waiting" and seen.json["url"]:
            asked = parse_qs(urlsplit(seen.json["url"]).query)
            callback = f"{asked['redirect_uri'][0]}?code=code-1234&state={asked['state'][0]}"
            client.rig.request("PATCH", path, {"response": callback}, If_Match=seen.etag)
        return seen.json["state"] not in ("waiting", "exchanging")

    for _ in range(2):
        client.until("a login", partial(finish, begin()))
    client.surely(partial(client.rig.request, "DELETE", begin()))
    begin()
    client.restart()
    for id, sent in client.record.logins.items():
        client.surely(
            lambda id=id, sent=sent: client.rig.request("PUT", f"/auth/logins/{id}", sent.body)
        )
    client.surely(client.checker.audit)
    client.record.logins.clear()  # they are kept for a quarter of an hour
    client.rig.clock_ahead_ms += DAY_MS
    client.restart()


def _approvals(client: Client, session: str) -> None:
    policy = f"/sessions/{session}/policy"
    mode = client.watch(Promise.TOOLS, "the policy", lambda: client.rig.get(policy)["approvals"])
    client.change(
        mode, {"mode": "ask"}, lambda: client.patch(policy, {"approvals": {"mode": "ask"}})
    )

    def answer_or_rest() -> bool:
        for asked in client.rig.get("/approvals")["items"]:
            path, is_wanted = f"/approvals/{asked['id']}", "mark-yes" in asked["summary"]
            state = client.watch(
                Promise.TOOLS, path, lambda path=path: client.rig.get(path)["state"]
            )
            if is_wanted:
                client.record.effects["mark-yes"] = client.folder()
            decision, outcome = ("approve", "approved") if is_wanted else ("deny", "denied")
            answer = ("PUT", f"{path}/answer", {"decision": decision})
            client.change(state, outcome, lambda answer=answer: client.rig.request(*answer))
        return client.is_at_rest()

    with client.owing(answer_all := partial(client.until, "the approvals", answer_or_rest)):
        marked = (_effect(client, mark, None) for mark in ("mark-yes", "mark-no"))
        client.send(session, calls(*marked))
        answer_all()


def _work(client: Client) -> None:
    path = f"/extensions/work/items?workspace={client.folder()}"

    def titles() -> object:
        return [item["value"]["title"] for item in client.rig.get(path)["items"]]

    items = client.watch(Promise.EXTENSIONS, "the work items", titles)
    client.change(items, ["a"], lambda: client.rig.request("POST", path, {"title": "a"}))
    client.change(
        items, ["b"], lambda: client.patch(client.rig.get(path)["items"][0]["url"], {"title": "b"})
    )


def _paperclips(client: Client) -> None:
    path = "/extensions/paperclips/items"

    def messages() -> object:
        return [item["value"]["message"] for item in client.rig.get(path)["items"]]

    filed = client.watch(Promise.EXTENSIONS, "the paperclips", messages)
    client.change(filed, ["a"], lambda: client.rig.request("POST", path, {"message": "a"}))


def _links(client: Client) -> None:
    def url(folder: str) -> str:
        return f"/extensions/links/groups?workspace={folder}&view=configuration"

    def etag(folder: str) -> str:
        return client.rig.request("GET", url(folder)).etag

    def merge() -> Response:
        body = {"other_workspace": other, "other_etag": etag(other)}
        return client.rig.request("POST", url(one), body, If_Match=etag(one))

    one, other = str(client.folder("-linked-a")), str(client.folder("-b"))
    size = client.watch(
        Promise.EXTENSIONS, "the link", lambda: len(client.rig.get(url(other))["members"])
    )
    client.change(size, 2, merge)


def _schedule(client: Client, session: str) -> None:
    def jobs() -> list[Json]:
        return client.rig.get(f"{SCHEDULE}/jobs?session_id={session}")["items"]

    def prompts() -> list[str]:
        return [job["value"]["prompt"] for job in jobs()]

    job = {"session_id": session, "kind": "once", "prompt": "later", "delay_seconds": 3600}
    value = client.watch(Promise.EXTENSIONS, "the jobs", prompts)
    client.change(value, ["later"], lambda: client.rig.request("POST", f"{SCHEDULE}/jobs", job))
    due, now = ["mark-due"], {"prompt": "mark-due", "delay_seconds": 0}
    value.read = lambda: prompts() or due  # a job that has run has gone, and must then be heard
    with client.owing(wait := partial(client.until, "the job's time", lambda: prompts() != due)):
        client.change(value, due, lambda: client.patch(jobs()[0]["url"], now))
        client.record.prompts["mark-due"] = session
        wait()


def _hook(client: Client, name: str, session: str, **more: object) -> Callable[[str], None]:
    """Returns the way to deliver to it."""

    def ids() -> list[str]:
        rows = client.rig.get(f"{HOOKS}/hooks")["items"]
        hooks = [row["configuration_resource"]["value"] for row in rows]
        return [hook["id"] for hook in hooks if hook["name"] == name]

    def deliver(payload: str) -> None:
        digest = hmac.new(secret.encode(), json.dumps(payload).encode(), "sha256").hexdigest()
        headers = {"X_Albedo_Signature": f"sha256={digest}", "X_Albedo_Event_Id": payload}
        sent = client.surely(partial(client.rig.request, "POST", intake, payload, **headers))
        client.require(Promise.EXTENSIONS, sent.status == 202, f"a delivery got {sent.json}")

    secret = "sixteen bytes or more"
    count = client.watch(Promise.EXTENSIONS, f"the hooks named {name}", lambda: len(ids()))
    hook = {"name": name, "session_id": session, "secret": secret, **more}
    client.change(count, 1, lambda: client.rig.request("POST", f"{HOOKS}/hooks", hook))
    intake = f"{HOOKS}/hooks/{client.surely(ids)[0]}/deliveries"
    return deliver


def _webhooks(client: Client, session: str) -> None:
    deliver, path = _hook(client, "ci", session), f"{HOOKS}/permissions/{session}"
    may = client.watch(
        Promise.EXTENSIONS, "the permission", lambda: client.rig.get(path)["agent_manage"]
    )
    client.change(may, True, lambda: client.patch(path, {"agent_manage": True}))
    for payload in ("mark-red", "mark-red", "mark-green"):  # the last must last without a repeat
        deliver(payload)
        client.record.prompts[payload] = session


def _fresh_session(client: Client, session: str) -> None:
    def others() -> list[str]:
        return [row["id"] for row in client.checker.listed() if row["id"] != session]

    _hook(client, "apart", session, fresh_session=True)("mark-fresh")
    client.record.prompts["mark-fresh"] = client.until("a delivery's own session", others)[0]
    client.watch(Promise.EXTENSIONS, "the fresh sessions", others)


def _notify(client: Client, words: list[str]) -> None:
    command = client.watch(
        Promise.SETTINGS, "the notify command", lambda: client.rig.get("/policy")["notify_command"]
    )
    client.change(command, words, lambda: client.patch("/policy", {"notify_command": words}))


def unattended(client: Client) -> None:
    session = client.new_session()
    _notify(client, ["sleep", "600"])
    _approvals(client, session)
    _work(client)
    _paperclips(client)
    _links(client)
    _schedule(client, session)
    _webhooks(client, session)
    _fresh_session(client, session)
    client.rest()


def _question(client: Client, session: str) -> None:
    def answer_or_rest() -> bool:
        for asked in client.rig.get("/approvals")["items"]:
            path = f"/approvals/{asked['id']}"
            note = client.watch(Promise.WORK, path, lambda path=path: client.rig.get(path)["note"])
            answer = ("PUT", f"{path}/answer", {"decision": "approve", "note": "2"})
            client.change(note, "2", partial(client.rig.request, *answer))
            answered.append(path)
        return client.is_at_rest()

    answered: list[str] = []
    with client.owing(answer := partial(client.until, "the question", answer_or_rest)):
        question = {"question": "Which?", "choices": ["red", "blue"]}
        client.send(session, calls(("ask_user", question)))
        answer()
    heard = json.dumps(client.surely(partial(client.checker.history, session)))
    count = heard.count("The user answered: blue")
    client.require(Promise.WORK, count == len(answered), f"an answer was heard {count} times")


def night(client: Client) -> None:
    """A question, a check that fails once, word of its passing, and the inbox in the morning."""

    def was_told() -> bool:
        return told.exists() and '"check":"passed"' in told.read_text()

    session, told = client.new_session(), client.rig.scratch / "told"
    _question(client, session)
    _notify(client, ["tee", "-a", str(told)])
    client.send(session, "Mend it.", goal={"check": "[ -e tried ] || ! touch tried"})
    client.rest()
    task = client.surely(partial(client.status, session))["task"]
    client.require(Promise.WORK, task["check"] == "passed", f"a checked task ended as {task}")
    client.until("the notification", was_told)
    unseen = client.watch(
        Promise.WORK, "the inbox", lambda: client.rig.get("/inbox")["counts"]["finished"]
    )
    client.require(Promise.WORK, unseen.settled == 1, "finished work is not in the inbox")
    with client.owing(forget := partial(client.forget, "the inbox")):  # which a last turn enters
        client.change(unseen, 0, lambda: client.rig.request("POST", "/inbox/seen", {}))
        client.restart()
    forget()


def retention(client: Client) -> None:
    """Weeks pass, and the receipts and deliveries are swept away."""
    session = client.new_session()
    _webhooks(client, session)
    old = client.send(session, "Long ago.")
    client.rest()
    client.surely(client.checker.audit)
    sent = client.record.inputs.pop(old)
    client.rig.clock_ahead_ms += 40 * DAY_MS
    client.restart()
    again = client.surely(
        lambda: client.rig.request("PUT", f"/sessions/{session}/inputs/{old}", sent.body)
    )
    client.require(Promise.ADMISSION, again.status == 410, f"an expired ID got {again.status}")


def _contents(folder: Path) -> dict[str, str]:
    """With the branch, as the one part of the repository that the agent moves."""
    files = [*folder.glob("[!.]*"), *folder.glob("[!.]*/*"), *folder.glob(".[!g]*")]
    files += folder.glob(".git/refs/heads/main")
    files = [f for f in files if f.is_file() and not HALF_WRITTEN.fullmatch(f.name)]
    return {str(f.relative_to(folder)): f.read_text("latin-1") for f in files}


def files(client: Client) -> None:
    """This project is on the disk that fails, as a home and a project mostly are on one."""
    write = "write", {"path": "w", "content": "written\n"}
    edit = "edit", {"path": "c", "old": "more", "new": "edited"}
    _undo_and_apply(client, client.rig.disk.root / "project", "", "sync -f .", write, edit)


def far_files(client: Client) -> None:
    _undo_and_apply(client, client.folder("-project"), f"{host.NAME}:", "true")


def _undo_and_apply(
    client: Client, folder: Path, prefix: str, sync: str, *unsynced: tuple[str, Json]
) -> None:
    """Those calls follow the first command. Only their own syncs come before the next power cut."""

    def read() -> object:
        client.rig.get(f"/sessions/{session}/changes")  # which waits for any recovery
        return _contents(folder)

    def work(session_id: str, command: str, *more: tuple[str, Json]) -> None:
        faults = len(client.rig.struck)
        client.send(session_id, calls(("shell", {"command": f"{command}; {sync}"}), *more))
        client.rest()
        if len(client.rig.struck) > faults:  # it may have ended a call just short of its sync
            subprocess.run(["sh", "-c", sync], cwd=folder, check=True)
        client.rig.disk.note_sync(folder)

    def undo_all() -> None:
        client.rest()
        if client.surely(read) != before:
            client.forget("the project")
            path = f"/sessions/{session}/undo/{client.new_id()}"
            said = client.surely(lambda: client.rig.request("PUT", path, {"force": True})).json
            found = client.surely(read)
            client.require(Promise.FILES, found == before, f"an undo left {found}, and said {said}")

    def restore(session_id: str, kind: str, outcome: object, body: Json | None = None) -> None:
        path = f"/sessions/{session_id}/{kind}/{client.new_id()}"
        client.change(state, outcome, lambda: client.rig.request("PUT", path, body))

    folder.mkdir(exist_ok=True)
    make = "git init -qb main --template=; mkdir d; echo a > a; echo b > d/b; git add .; "
    make += f"git -c user.name=A -c user.email=a@example.com commit -qm first; echo c > c; {sync}"
    subprocess.run(["sh", "-ec", make], cwd=folder, check=True, env={"PATH": os.environ["PATH"]})
    client.rig.disk.note_sync(folder)
    intent, before = {"kind": "new", "workspace": f"{prefix}{folder}"}, _contents(folder)
    session, apart = client.create(intent), client.create(intent | {"worktree": True})
    with client.owing(undo_all):
        work(session, "rm -r a d .git/refs/heads/main; echo d > d; echo more >> c", *unsynced)
        state = client.watch(Promise.FILES, "the project", read)
        if unsynced and not client.rig.struck:
            is_done = state.settled == {"c": "c\nedited\n", "d": "d\n", "w": "written\n"}
            client.require(Promise.FILES, is_done, f"the calls left {state.settled}")
        if not prefix:
            client.restart(is_gentle=True)  # which folds each database's log into it
        if (after := state.settled) != before:  # or a fault kept the call from running
            restore(session, "undo", before, {"force": True})
            restore(session, "redo", after)
            restore(session, "undo", before, {"force": True})
    work(apart, "echo new > e; echo more >> a")
    worktree = client.get(f"/sessions/{apart}?tail=0")["workspace"]
    theirs = _contents(Path(worktree.removeprefix(prefix)))
    client.require(Promise.FILES, theirs["d/b"] == "b\n", f"a worktree holds {theirs}")
    restore(apart, "apply", before | theirs)


def far_calls(client: Client) -> None:
    """A server, a cell that calls home, and a call and a result that each take several packets."""

    def marked(mark: str, more: str = "") -> tuple[str, Json]:
        then = f"; sleep 0.1; {more}echo said-{mark}; echo >> ended"
        return _effect(client, mark, folder, then=then)

    def was_only_cut() -> bool:
        rig = client.rig
        return rig.count(DROP) == len(rig.struck) and not rig.host.is_at_a_crash_point

    def attached_kernel() -> Json | None:
        kernel = client.status(session)["kernel"]
        return None if kernel["state"] == "reattaching" else kernel

    folder = client.folder()
    session = client.create({"kind": "new", "workspace": f"{host.NAME}:{folder}"})
    server = "shell", {"command": "sleep 600", "server": True}
    cell = "python", {"code": f"kept = await shell({marked('mark-c')[1]['command']!r})"}
    long = marked("mark-d", f": {'x' * 70_000}; seq 10000; ")
    for turn in ((server, marked("mark-a"), marked("mark-b")), (cell, long)):
        client.send(session, calls(*turn))
        client.rest()
    client.send(session, calls(("python", {"code": "print(kept)"})))
    client.rest()
    if was_only_cut():
        client.surely(partial(client.checker.nothing_was_lost, session))
        jobs = client.until("the reconnection", attached_kernel)["live_job_count"]
        is_right = jobs == 1 or not was_only_cut()  # A kill may have struck meanwhile.
        client.require(Promise.LINK, is_right, f"{jobs} jobs run, where one was started")


WORKLOADS: dict[str, Callable[[Client], None]] = {
    each.__name__: each
    for each in (
        *(settings, login, conversation, unattended, night, retention, family, queue, files),
        *(outage, resumed, cron, mcp, upgrade.upgrade, far_calls, far_files),
    )
}
PREPARATIONS = {"upgrade": upgrade.load}
"""What comes before the first start."""
