"""The home that the first release left by a kill, opened by today's daemon."""

import json
import shutil
import sys
import time
from pathlib import Path

from crashtest import disks
from crashtest.client import Client
from crashtest.faults import EIO, FULL
from crashtest.record import Promise, Value
from tests.releases import homes

RELEASES = Path(homes.__file__).parent
FIXTURE = RELEASES / "format-1"
MCP_SERVER = RELEASES.parent / "support/mcp_stdio.py"
UNDER_WAY = ("asking", "cut", "talking", "parent")
KEYS = {"test": "invented-newer-key", "claude": "invented-second-key"}


def _root(client: Client) -> Path:
    return next(client.rig.scratch.glob("root_*"))


def _seen(client: Client) -> dict:
    """The release's own answers, just before it was killed."""
    return json.loads(homes.specialised((FIXTURE / "seen.json").read_text(), _places(client)))


def _places(client: Client) -> dict[str, object]:
    url = client.peers.url
    return {"root": _root(client), "python": sys.executable, "model": f"{url}/v1", "issuer": url}


def load(client: Client) -> None:
    def differences() -> list[str]:
        lines = []
        for path, then in answers.items():
            if not (now := client.rig.get(path) or {}).get("indexing"):
                lines += homes.changes(then, now, path)
        return lines

    def keys() -> object:
        client.rig.get("/settings?group=providers")
        saved = json.loads((client.rig.home / "creds.json").read_text())["providers"]
        return {name: saved[name]["api_key"] for name in KEYS}

    def lost_pastes() -> list[Path]:
        return [path for path, data in pastes.items() if path.read_bytes() != data]

    rig, root = client.rig, homes.padded_root(client.rig.scratch)
    homes.load(FIXTURE / "home", rig.home, _places(client))
    rig.home.with_name("scratch.db").unlink()
    disks.run("sync", "-f", rig.home)
    rig.disk.note_sync(rig.disk.root)
    (root / "home").symlink_to(rig.home)
    for name in ("work", "elsewhere"):
        (root / name).mkdir()
    shutil.copy(MCP_SERVER, root / "server.py")
    (root / "server.json").write_text("{}")
    seen, pastes = _seen(client), {path: path.read_bytes() for path in rig.home.glob("pastes/*/*")}
    moving_on = ("/approvals?state=all", f"/sessions/{seen['ids']['asking']}/policy")
    answers = {path: then for path, then in seen["answers"].items() if path not in moving_on}
    rig.clock_ahead_ms = seen["at_ms"] - time.time_ns() // 10**6
    client.record.inherited = set(seen["ids"].values())
    for id in map(seen["ids"].get, UNDER_WAY):
        history = seen["answers"][f"/sessions/{id}/history?limit=200"]["items"]
        answered = (entry["position"] for entry in history if entry["kind"] == "assistant")
        client.record.under_way[id] = max(answered, default=0)
    client.record.values += [
        Value(Promise.UPGRADE, "what differs from the release's answers", differences, []),
        Value(Promise.UPGRADE, "the keys, of a save that the release left half done", keys, KEYS),
        Value(Promise.UPGRADE, "the pastes that are lost", lost_pastes, []),
    ]
    client.record.chores.append(lambda: upgrade(client))


def upgrade(client: Client) -> None:
    """The work that the release left under way comes to its end, once. The checker sees to how."""

    def has_ended(name: str) -> bool:
        return not client.status(ids[name])["outstanding"]

    def is_indexed() -> bool:
        """After a fault of the disk, the rest of it waits for the next sweep or start."""
        return not client.rig.get("/search?query=a")["indexing"] or client.rig.count(EIO, FULL) > 0

    def history(name: str) -> list[dict]:
        return client.surely(lambda: client.checker.history(ids[name]))

    ids = _seen(client)["ids"]
    path, yes = f"/approvals/{ids['approval']}", {"decision": "approve"}
    state = client.watch(Promise.UPGRADE, path, lambda: client.rig.get(path)["state"])
    client.change(state, "approved", lambda: client.rig.request("PUT", f"{path}/answer", yes))
    for name in UNDER_WAY:
        client.until(f"the work of {name}", lambda name=name: has_ended(name))
    client.until("the new index", is_indexed)
    ran = [line for file in _root(client).glob("work/ran") for line in file.read_text().split()]
    client.surely(lambda: client.checker.the_releases_call_ran(ids["asking"], ran))
    count = sum(entry["input_id"] == ids["queued input"] for entry in history("cut"))
    client.require(Promise.UPGRADE, count == 1, f"a waiting input shows {count} times")
    senders = [
        entry["mail"]["sender_session_id"] for entry in history("parent") if entry.get("mail")
    ]
    count = senders.count(ids["talking"])
    client.require(Promise.UPGRADE, count == 1, f"a cut child sent {count} results")
