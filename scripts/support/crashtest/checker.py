"""Holding the daemon to the record, by its API and its files. It knows none of its code."""

import json
import sqlite3
from collections import Counter
from collections.abc import Collection
from contextlib import closing
from itertools import zip_longest

from crashtest.faults import DEADLY
from crashtest.peers import ANSWER, Peers
from crashtest.record import Broken, Creation, Input, Json, Promise, Record
from crashtest.rig import Rig

EVENT_STREAM = "text/event-stream"
CUTS_MAX = 3
INTERRUPTED, GIVEN_UP = "interrupted by a workload", "cut too often, and in the inbox"


def _text(entry: Json) -> str:
    return "".join(part["text"] for part in entry["content"] if part["kind"] == "text")


def _is_an_answer(entry: Json) -> bool:
    return entry["kind"] == "assistant" and _text(entry) == ANSWER


def _field(entry: Json, name: str) -> object:
    return next((part["value"] for part in entry["content"] if part.get("field") == name), None)


def _is_a_restart(entry: Json) -> bool:
    return entry["kind"] == "note" and _field(entry, "origin") == "restart"


def _is_progress(entry: Json) -> bool:
    return entry["kind"] == "tool_result" and _field(entry, "status") in ("ok", "error")


def _is_a_child_given_up(row: Json, turn_id: str) -> bool:
    """Its parent is told, and not the inbox."""
    task = row["task"]
    is_that_one = row["address"] and task and task["turn_id"] == turn_id
    return bool(is_that_one and (task["outcome"] or {}).get("code") == "cut_too_often")


class Checker:
    def __init__(self, rig: Rig, record: Record, peers: Peers) -> None:
        self.checks = Counter[Promise]()
        self.unfinished: dict[str, str] = {}
        """The excuse of each turn that neither answered nor was carried on."""
        self._rig, self._record, self._peers = rig, record, peers

    def require(self, promise: Promise, holds: object, otherwise: str) -> None:
        self.checks[promise] += 1
        if not holds:
            raise Broken(promise, otherwise)

    def listed(self, also: Collection[str] = ()) -> list[Json]:
        """Of the inherited sessions, only those that are named."""
        rows = self._rig.get("/sessions?scope=all&limit=200")["items"]
        return [row for row in rows if row["id"] in also or row["id"] not in self._record.inherited]

    def history(self, session_id: str) -> list[Json]:
        page = self._rig.get(f"/sessions/{session_id}/history?limit=200")
        assert page["older"] is None, "a workload has outgrown one page"
        return page["items"]

    def while_dead(self) -> None:
        orphans = self._rig.orphans()
        self.require(Promise.PROCESSES, not orphans, f"processes {orphans} outlived the daemon")

    def on_the_host(self) -> None:
        strays = self._rig.host.strays()
        self.require(Promise.OUTPOST, not strays, f"processes {strays} outlived their outpost")

    def audit(self) -> None:
        """What must hold at any moment, such as after a restart and before any retry."""
        instance = self._rig.get("/server")["instance_id"]
        existing = {id for id, each in self._record.sessions.items() if self._exists(id, each)}
        batch = self._rig.request("GET", "/sessions?scope=all", Accept=EVENT_STREAM).json
        kinds, rows = [event["type"] for event in batch["events"]], self.listed()
        self.require(Promise.COLLECTION_WATCH, kinds == ["ready", "reset"], f"it began {kinds}")
        ids = {row["id"] for row in rows}
        self.require(Promise.COLLECTION_WATCH, existing <= ids, f"{existing - ids} are unlisted")
        for row in rows:
            self.require(Promise.DELETION, row["parent_id"] in (None, *ids), "a parent has gone")
            if row["parent_id"]:
                self._has_its_task(row["id"])
        for session_id in existing:
            self._audit_session(session_id, self._record.sessions[session_id], instance)
        for value in self._record.values:
            allowed, found = (value.settled, *value.proposed), value.read()
            self.require(value.promise, found in allowed, f"{value.name} is {found}, not {allowed}")
            value.settled = found
        self._audit_logins(instance)
        self._audit_effects()
        if self._rig.get("/inbox?view=counts")["counts"]["cut"]:  # before an input clears it
            for item in self._rig.get("/inbox")["items"]:
                if item["kind"] == "cut" and item["reason"]["code"] == "cut_too_often":
                    self._record.given_up.add(item["task"]["turn_id"])

    def _exists(self, id: str, creation: Creation) -> bool:
        response = self._rig.request("GET", f"/sessions/{id}?tail=0")
        told, found = creation.status, response.status
        if creation.is_deleted or (found == 410 and creation.may_be_deleted):
            self.require(Promise.DELETION, found == 410, f"deleted session {id} reads {found}")
            creation.is_deleted = True
            return False
        allowed = (200, 404, 409) if told is None else (200,) if told == 201 else (told,)
        self.require(Promise.CREATION, found in allowed, f"{id} got {told}, and now reads {found}")
        if found != 200:
            return False
        if creation.intent["kind"] == "child":
            self._has_its_task(id)
        submitted = response.json["creation"]["submitted"]
        is_ours = creation.intent.items() <= submitted.items()
        self.require(Promise.CREATION, is_ours, f"{id} was created as {submitted}")
        opens = response.json["preferences"]["opens"]
        is_counted = creation.visits_answered <= opens <= creation.visits_sent
        self.require(
            Promise.DELETION, is_counted, f"{opens} opens of {creation.visits_sent} visits"
        )
        return True

    def _has_its_task(self, child_id: str) -> None:
        creation = self._rig.get(f"/sessions/{child_id}?tail=0")["creation"]
        task_id = creation and creation["submitted"]["initial_input_id"]
        task = task_id and self._rig.get(f"/sessions/{child_id}/inputs/{task_id}")
        self.require(Promise.CHILD, task, f"child {child_id} has no task")

    def _audit_session(self, id: str, creation: Creation, instance: str) -> None:
        inputs = {key: each for key, each in self._record.inputs.items() if each.session_id == id}
        receipts = {key: self._rig.get(f"/sessions/{id}/inputs/{key}") for key in inputs}
        history = self.history(id)  # after the receipts, since the daemon goes on working
        earlier, creation.history = creation.history, history
        has_grown = history[: len(earlier)] == earlier
        self.require(Promise.CONSUMPTION, has_grown, f"entries that were read have gone from {id}")
        for key, sent in inputs.items():
            entries = [entry for entry in history if entry["input_id"] == key]
            self._audit_input(key, sent, receipts[key], [*map(_text, entries)])
            if receipts[key] and receipts[key]["acceptance_order"]:
                self._audit_attachments(key, sent, entries)
                self._audit_turn(sent, receipts[key]["turn"], history)
        if creation.was_compacted:
            is_there = any(entry["kind"] == "compaction" for entry in history)
            self.require(Promise.CONSUMPTION, is_there, f"the compaction of {id} has gone")
        orders = [
            receipts[e["input_id"]]["acceptance_order"] for e in history if e["input_id"] in inputs
        ]
        self.require(Promise.CONSUMPTION, orders == sorted(orders), f"inputs ran as {orders}")
        if creation.intent["kind"] == "fork":
            source = self.history(creation.intent["source_session_id"])
            last = int(creation.intent["checkpoint_id"].removeprefix("c"))
            copied, original = (
                [_text(e) for e in h if e["position"] <= last] for h in (history, source)
            )
            self.require(Promise.CREATION, copied == original, f"fork {id} is not whole")
        if creation.seen_by not in (None, instance):
            self._audit_old_handles(id, creation)

    def _audit_input(self, id: str, sent: Input, receipt: Json | None, texts: list[str]) -> None:
        if sent.status is not None:
            told = (sent.status, sent.order)
            found = receipt and (receipt["http_status"], receipt["acceptance_order"])
            self.require(Promise.ADMISSION, found == told, f"input {id} got {told}, reads {found}")
        delivery = receipt and receipt["delivery"]
        if delivery == "cancelled" or sent.is_cancelled:
            is_asked_for = sent.may_be_cancelled and delivery == "cancelled"
            self.require(Promise.ADMISSION, is_asked_for, f"input {id} is {delivery}")
        once = [sent.body["text"]]
        allowed = {"committed": [once], "pending": [[], once]}.get(delivery, [[]])
        self.require(
            Promise.CONSUMPTION, texts in allowed, f"{delivery} input {id} shows {len(texts)} times"
        )

    def _audit_attachments(self, id: str, sent: Input, entries: list[Json]) -> None:
        for number, paste in enumerate(sent.body.get("pastes", []), 1):
            file = self._rig.home / "pastes" / sent.session_id / f"{id}-{number}.md"
            is_whole = file.exists() and file.read_text() == paste
            self.require(Promise.ADMISSION, is_whole, f"input {id} has lost its paste")
        for entry in entries if "images" in sent.body else ():
            images = [part["image"] for part in entry["content"] if part["kind"] == "image"]
            found = [self._content(**image["reference"]) for image in images]
            is_whole = found == [image["data"] for image in sent.body["images"]]
            self.require(Promise.CONSUMPTION, is_whole, f"input {id} has lost its image")

    def _content(self, url: str, field: str, **_: object) -> str:
        pages = [self._rig.get(url)]
        while pages[-1]["next"]:
            pages.append(self._rig.get(f"{url}?next={pages[-1]['next']}"))
        return "".join(p["text"] for page in pages for p in page["parts"] if p["field"] == field)

    def _audit_turn(self, sent: Input, turn: Json | None, history: list[Json]) -> None:
        state = turn and turn["state"]
        has_stayed = sent.turn_outcome in (None, state)
        self.require(Promise.CONSUMPTION, has_stayed, f"a {sent.turn_outcome} turn became {state}")
        if state not in (None, "running"):
            sent.turn_outcome = state
            is_answered = any(_is_an_answer(e) and e["turn_id"] == turn["id"] for e in history)
            may_be_in_its_check = state == "abandoned" and "goal" in sent.body
            is_true = is_answered == (state == "completed") or may_be_in_its_check
            self.require(Promise.CONSUMPTION, is_true, f"a {state} turn has answer: {is_answered}")

    def _audit_old_handles(self, id: str, creation: Creation) -> None:
        cursor = "after_generation={generation}&after_seq={sequence}".format(**creation.cursor)
        batch = self._rig.request("GET", f"/sessions/{id}?{cursor}", Accept=EVENT_STREAM).json
        first = batch["events"][0] if batch["events"] else {}
        if first.get("type") == "failure":  # the storage fault has struck again
            return
        is_reset = first.get("data") == {"reason": "generation_changed"}
        self.require(Promise.SESSION_WATCH, is_reset, f"an old cursor got {first}")
        page = batch["snapshot"]["history"]
        expected = [entry for entry in self.history(id) if entry["position"] <= page["high_water"]]
        self.require(Promise.SESSION_WATCH, page["items"] == expected, "a reset's history is off")
        if creation.snapshot_id:
            place = f"view=section&snapshot_id={creation.snapshot_id}&section_id=history&page=0"
            status = self._rig.request("GET", f"/sessions/{id}/context?{place}").status
            self.require(Promise.CONTEXT, status == 410, f"an old snapshot reads {status}")

    def _audit_logins(self, instance: str) -> None:
        for id, login in self._record.logins.items():
            starts, exchanges = self._peers.heard(id, "discovery"), self._peers.heard(id, "token")
            found = self._rig.get(f"/auth/logins/{id}")
            self.require(Promise.LOGIN, max(starts, exchanges) <= 1, f"{id} started twice")
            self.require(Promise.LOGIN, found or not (login.is_admitted or starts), f"{id} is gone")
            if not found:
                continue
            state, accounts = found["state"], self._rig.get("/auth")["accounts"]
            is_open = state in ("waiting", "exchanging")
            self.require(Promise.LOGIN, login.outcome in (None, state), f"{id} became {state}")
            is_stale = is_open and login.seen_by not in (None, instance)
            self.require(Promise.LOGIN, not is_stale, f"{id} is {state} after a restart")
            if state == "complete":
                is_saved = any(account["label"] == id for account in accounts)
                self.require(Promise.LOGIN, is_saved, f"{id} is complete, with no account")
            login.outcome = None if is_open else state

    def runs(self) -> Counter[str]:
        runs = Counter[str]()
        for file in self._rig.scratch.glob("work*/ran"):
            for mark in file.read_text().split():
                runs[mark] += 1
                folder = self._record.effects[mark]
                self.require(Promise.TOOLS, folder, f"{mark} ran without its approval")
                is_there = file.parent == folder
                self.require(Promise.CONFIGURATION, is_there, f"{mark} ran in {file.parent}")
        return runs

    def _audit_effects(self) -> None:
        is_forgotten = any(self._rig.scratch.glob("work*/forgotten"))
        self.require(Promise.CONFIGURATION, not is_forgotten, "a session's variables have gone")
        for mark, count in self.runs().items():
            self.require(Promise.TOOLS, count == 1, f"{mark} ran {count} times")

    def at_rest(self) -> None:
        """What must hold once the workload is over and every session is idle."""
        self.audit()
        rows, runs = self.listed(self._record.under_way), self.runs()
        histories = {row["id"]: self.history(row["id"]) for row in rows}
        if self._record.under_way:
            gone = self._record.under_way.keys() - histories.keys()
            self.require(Promise.UPGRADE, not gone, f"the release's sessions {gone} are unlisted")
        for id, sent in self._record.inputs.items():
            receipt = self._rig.get(f"/sessions/{sent.session_id}/inputs/{id}")
            is_done = receipt and receipt["delivery"] != "pending"
            self.require(Promise.ADMISSION, is_done, f"input {id} is lost, or was never taken")
        for text, session_id in self._record.prompts.items():
            count = sum(e["kind"] == "note" and text in _text(e) for e in histories[session_id])
            self.require(Promise.EXTENSIONS, count == 1, f"{text} was heard {count} times")
        for row in rows:
            self._calls_have_true_results(histories[row["id"]], runs)
            self._work_was_finished(row, histories[row["id"]])
            if row["parent_id"]:
                self._result_came_once(row, histories[row["id"]], histories[row["parent_id"]])

    def _work_was_finished(self, row: Json, history: list[Json]) -> None:
        """Turn by turn, so that the answer to a later input cannot pass for that of cut work."""
        creation, turns = self._record.sessions.get(row["id"]), dict[str, list[Json]]()
        copied = int(creation.intent.get("checkpoint_id", "c0")[1:]) if creation else 0
        for entry in history:
            if entry["turn_id"] and entry["position"] > self._record.under_way.get(
                row["id"], copied
            ):
                turns.setdefault(entry["turn_id"], []).append(entry)
        cuts = 0
        for (id, entries), following in zip_longest(turns.items(), [*turns.values()][1:]):
            goes_on = any(map(_is_a_restart, following or ()))
            is_revived = goes_on and self._record.interrupts.get(id)
            self.require(Promise.WORK, not is_revived, f"interrupted turn {id} was taken up")
            cuts = 0 if any(map(_is_progress, entries)) else cuts + 1
            if goes_on:
                continue
            if id in self._record.given_up or _is_a_child_given_up(row, id):
                how = f"turn {id} was given up after {cuts} cuts with no progress"
                self.require(Promise.WORK, cuts >= CUTS_MAX, how)
                self.unfinished[id] = GIVEN_UP
            elif not any(map(_is_an_answer, entries)):
                is_stopped = id in self._record.interrupts or row["address"] == "recalled"
                self.require(Promise.WORK, is_stopped, f"turn {id} was left with no answer")
                self.unfinished[id] = INTERRUPTED
            cuts = 0
        if (task := row["task"]) and task["turn_id"] not in self.unfinished:
            self.require(Promise.WORK, task["state"] == "completed", f"a task ended as {task}")

    def _calls_have_true_results(self, history: list[Json], runs: Counter[str]) -> None:
        calls = [entry for entry in history if entry["kind"] == "tool_call"]
        results = [entry for entry in history if entry["kind"] == "tool_result"]
        is_paired = [call["tool"] for call in calls] == [result["tool"] for result in results]
        self.require(Promise.CONSUMPTION, is_paired, "calls and results do not pair up")
        for call, result in zip(calls, results, strict=True):
            name = call["tool"]["name"]
            words = json.dumps(_field(call, "arguments")) if name == "shell" else name
            for mark in (mark for mark in self._record.effects if mark in words):
                ran, status = runs[mark], _field(result, "status")
                is_due = status == "ok" and not self.may_have_been_ended(mark)
                is_false = (is_due and not ran) or (ran and "did not run" in _text(result))
                self.require(Promise.TOOLS, not is_false, f"{mark} ran {ran} times, reads {status}")

    def may_have_been_ended(self, mark: str) -> bool:
        """Whether it is a job's, which a fault may have ended between its start and its mark.

        An earlier fault that spared the daemon counts too, as its effects may come later.
        """
        struck, earlier = self._rig.struck, self._record.jobs.get(mark)
        return earlier is not None and any(
            number >= earlier or fault.mode not in DEADLY for number, fault in enumerate(struck)
        )

    def the_releases_call_ran(self, session_id: str, ran: list[str]) -> None:
        """The approved one, unless a fault has struck and its result owns up to that."""
        last = self._record.under_way[session_id]
        results = [e for e in self.history(session_id) if e["kind"] == "tool_result"]
        result = next((entry for entry in results if entry["position"] > last), None)
        self.require(Promise.UPGRADE, result, "the approved call has no result")
        status, text = _field(result, "status"), _text(result)
        if status == "ok":
            allowed = [["approved"]]
        elif text.startswith("Not run") or "did not run" in text:
            allowed = [[]]
        else:
            allowed = [["approved"], []] if status in ("unknown", "interrupted") else []
        is_true = ran in allowed and (status == "ok" or self._rig.struck)
        how = f"the release's calls ran as {ran}, and the approved one reads {status}: {text}"
        self.require(Promise.UPGRADE, is_true, how)

    def nothing_was_lost(self, session_id: str) -> None:
        """Of a session, each of whose marked commands ends by saying its mark."""
        results = [entry for entry in self.history(session_id) if entry["kind"] == "tool_result"]
        failed = [_text(each) for each in results if _field(each, "status") != "ok"]
        self._audit_effects()
        self.require(Promise.LINK, not failed, f"calls failed: {failed}")
        runs, said = self.runs(), " ".join(map(_text, results)).split()
        for mark in self._record.effects:
            counts = runs[mark], said.count(f"said-{mark}")
            self.require(
                Promise.LINK, counts == (1, 1), f"{mark} ran, and was heard, {counts} times"
            )

    def _result_came_once(self, child: Json, own: list[Json], of_parent: list[Json]) -> None:
        """One that creche forwards must say truly how the task ended."""
        mail = [entry for entry in of_parent if entry.get("mail")]
        letters = [entry for entry in mail if entry["mail"]["sender_session_id"] == child["id"]]
        allowed = (0, 1) if (name := child["address"]) == "recalled" else (1,)
        self.require(Promise.CHILD, len(letters) in allowed, f"{name} sent {len(letters)} results")
        if letters and letters[0]["mail"]["kind"] == "unreviewed":
            is_answered = any(map(_is_an_answer, own))
            is_true = is_answered != ("did not finish" in (report := _text(letters[0])))
            self.require(Promise.CHILD, is_true, f"{name} reported: {report}")

    def databases(self) -> None:
        for path in (self._rig.home / "creche.db", *self._rig.home.glob("checkpoints/objects.db")):
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
                integrity = db.execute("PRAGMA integrity_check").fetchall()
                dangling = db.execute("PRAGMA foreign_key_check").fetchall()
            self.require(Promise.STORAGE, integrity == [("ok",)], f"{path.name} has {integrity}")
            self.require(Promise.STORAGE, not dangling, f"foreign_key_check says {dangling}")
        aside = [path.name for path in self._rig.home.glob("checkpoints/*.damaged")]
        self.require(Promise.FILES, not aside, f"the daemon has set aside {aside}")
