"""Huge, deep, slow and vanishing requests, against a daemon whose memory is capped.

Each is served or refused while others are answered, and leaves nothing behind. Run with `-s` to
see the figures.
"""

import base64
import io
import json
import os
import random
import resource
import sys
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import h11
import PIL.Image
import pytest
import trio

from daemon.http import exchange
from tests.support.api import new_id
from tests.support.hooks import NO_TOKEN, create_hook
from tests.support.http import connect
from tests.support.model import obliging

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc"),
]

MIB = 2**20
INPUT_BYTES_MAX = 72_200_000
DATA_BYTES_MAX = 1024 * MIB
RESIDUE_BYTES_MAX = 48 * MIB  # less than one such body
CROWD_RESIDUE_BYTES_MAX = 80 * MIB  # Python keeps the arenas that a crowd left part full
SPARE_DESCRIPTORS = 1  # a kept connection to the model
PATIENCE_SECONDS = 30
CROWD = 1000
JSON = {"Content-Type": "application/json"}


class Gauge:
    def __init__(self, pid):
        self._folder = Path(f"/proc/{pid}")

    def memory(self, name="VmRSS"):
        lines = (self._folder / "status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(name))

    def descriptors(self):
        """Less the two databases', which are opened as they are needed, and kept."""
        names = []
        for entry in (self._folder / "fd").iterdir():
            with suppress(FileNotFoundError):
                names.append(os.readlink(entry))
        return [name for name in names if "creche.db" not in name and "objects.db" not in name]


async def comes_down(measure, limit, describe=None):
    """A leak never ends, so it must fail rather than hang."""
    deadline = trio.current_time() + PATIENCE_SECONDS
    while (amount := measure()) > limit and trio.current_time() < deadline:
        await trio.lowlevel.checkpoint()
    assert amount <= limit, describe and str(describe())


@pytest.fixture(autouse=True)
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4 * CROWD)), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def cap(spawned, data_bytes):
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.prlimit(spawned.process.pid, resource.RLIMIT_DATA, (data_bytes, hard))


@pytest.fixture
async def capped(spawned, model, workspace):
    """A session of the capped daemon. It has taken a turn, so that the imports are done."""
    api = await spawned.start(fresh=True)
    cap(spawned, DATA_BYTES_MAX)
    await api.use_model(model.url)
    model.script = obliging
    session = await api.create(workspace)
    await takes_a_turn(session)
    return session


async def takes_a_turn(session):
    assert (await session.settled(await session.send("hi")))["turn"]["state"] == "completed"


@asynccontextmanager
async def leaving_nothing(spawned, session, residue=RESIDUE_BYTES_MAX):
    gauge = Gauge(spawned.process.pid)
    descriptors = len(gauge.descriptors()) + SPARE_DESCRIPTORS
    memory, began = gauge.memory(), trio.current_time()
    yield gauge
    seconds = trio.current_time() - began
    await comes_down(lambda: len(gauge.descriptors()), descriptors, gauge.descriptors)
    await comes_down(gauge.memory, memory + residue)
    await takes_a_turn(session)
    peak, after = gauge.memory("VmHWM"), gauge.memory()
    print(f"{seconds:.1f} s; MiB before {memory // MIB}, peak {peak // MIB}, after {after // MIB}")
    assert "MemoryError" not in (spawned.home / "daemon.log").read_text()


async def put(session, body, input_id=None, *, chunked=False):
    """Like a real client, this stops sending once answered. Others must be served meanwhile."""
    framing = {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": str(len(body))}
    head = session.api.head("PUT", f"{session.path}/inputs/{input_id or new_id()}", JSON | framing)

    async def send():
        try:
            for start in range(0, len(body), MIB):
                await peer.send(h11.Data(data=body[start : start + MIB]))
                if start % (16 * MIB) == 0:
                    await session.read(tail=0)
            await peer.send(h11.EndOfMessage())
        except trio.BrokenResourceError:
            return

    with await connect(session.api.port) as peer:
        await peer.send(head)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send)
            response = await peer.read_response()
            nursery.cancel_scope.cancel()
    return response


def filled(start, filler, end, size=INPUT_BYTES_MAX):
    count = (size - len(start) - len(end)) // len(filler)
    return (start + filler * count + end).ljust(size)


def paste(size=INPUT_BYTES_MAX):
    """The worst case: its one emoji makes Python hold it at four bytes to a character."""
    start = '{"kind": "message", "text": "see", "pastes": ["😀'.encode()
    return filled(start, b"a line, of a log" * 4 + rb"\n", b'"]}', size)


async def test_the_largest_paste_is_stored_whole(spawned, capped, home):
    body = paste()
    async with leaving_nothing(spawned, capped):
        response = await put(capped, body)
        assert response.status == 202, response.body
        assert (await capped.settled(response.json["id"]))["turn"]["state"] == "completed"
    assert Gauge(spawned.process.pid).memory("VmHWM") < 640 * MIB  # so its text was never copied
    (saved,) = (home / "pastes" / capped.id).iterdir()
    assert saved.read_bytes() == json.loads(body)["pastes"][0].encode()


async def test_the_largest_input_of_images_is_served(spawned, capped):
    def picture(seed):
        row = random.Random(seed).randbytes(1340 * 3)
        image = PIL.Image.frombytes("RGB", (1340, 1340), row * 1340)
        image.save(saved := io.BytesIO(), "PNG", compress_level=0)
        return {"mime_type": "image/png", "data": base64.b64encode(saved.getvalue()).decode()}

    images = [picture(seed) for seed in range(10)]
    body = json.dumps({"kind": "message", "text": "", "images": images}).encode()
    assert 71_000_000 < len(body) <= INPUT_BYTES_MAX
    session = await capped.api.create((await capped.read())["workspace"])
    async with leaving_nothing(spawned, capped):
        response = await put(session, body)
        assert response.status == 202, response.body
        assert (await session.settled(response.json["id"]))["turn"]["state"] == "completed"


async def test_one_byte_more_is_refused(spawned, capped):
    body = paste(INPUT_BYTES_MAX + 1)
    async with leaving_nothing(spawned, capped):
        for chunked in (False, True):
            assert (await put(capped, body, chunked=chunked)).code == (413, "body_too_large")


async def test_eight_of_the_largest_at_once_all_get_in_by_retrying(spawned, capped, home):
    cap(spawned, 1536 * MIB)  # two are let in at once; the texts of all eight would be 2,200 MiB
    body = paste()

    async def insist(input_id, chunked):
        while (response := await put(capped, body, input_id, chunked=chunked)).status != 202:
            assert response.code == (503, "overloaded")
        await capped.settled(input_id)

    async with leaving_nothing(spawned, capped), trio.open_nursery() as senders:
        for index in range(8):
            senders.start_soon(lambda chunked=index % 2: insist(new_id(), chunked))
    assert len(list((home / "pastes" / capped.id).iterdir())) == 8


async def test_json_that_is_too_deep_or_too_wide_is_refused(spawned, capped):
    start = b'{"kind": "command", "command_id": "x", "arguments": '
    async with leaving_nothing(spawned, capped):
        for body in (
            start + b"[" * 30_000 + b"]" * 30_000 + b"}",
            start + b'{"a":' * 30_000 + b"0" + b"}" * 30_001,
            filled(start, b"[", b""),
            filled(start + b"[", b"[],", b"[]]}"),
        ):
            assert (await put(capped, body)).code == (400, "invalid_request")


async def test_a_deeply_nested_delivery_is_only_text(spawned, capped):
    hook = await create_hook(capped)
    async with leaving_nothing(spawned, capped):
        async with capped.watch(tail=0) as watch:
            await hook.deliver(b"[" * 32_000 + b"]" * 32_000)
            while (await watch.next())["type"] != "message":
                pass
        assert any("[" * 100 in text for _, text in await capped.transcript())


async def stall(stack, session, hook, count):
    """Senders that stop one byte short of their bodies. Every other one has no token."""
    api, size, peers = session.api, exchange.SMALL_BODY_BYTES_MAX, []
    headers = JSON | {"Content-Length": str(size), "Expect": "100-continue"}
    unsigned = headers | NO_TOKEN | {hook.value["signature_header"]: "sha256=" + "0" * 64}
    for index in range(count):
        peers.append(peer := stack.enter_context(await connect(api.port)))
        if index % 2:
            await peer.send(api.head("POST", f"{hook.path}/deliveries", unsigned))
        else:
            await peer.send(api.head("PUT", f"{session.path}/inputs/{new_id()}", headers))
        assert (await peer.next_event()).status_code == 100
        await peer.send(h11.Data(data=b" " * (size - 1)))
    return peers


async def watch(stack, session, count):
    api, peers = session.api, []
    for index in range(count):
        peers.append(peer := stack.enter_context(await connect(api.port)))
        path = session.path if index % 2 else "/sessions"
        await peer.send(api.head("GET", path, {"Accept": "text/event-stream"}), h11.EndOfMessage())
        assert (await peer.read_head()).status == 200
    return peers


async def test_a_thousand_slow_bodies_hold_up_nobody(spawned, capped):
    hook = await create_hook(capped)
    async with leaving_nothing(spawned, capped, CROWD_RESIDUE_BYTES_MAX) as gauge:
        with ExitStack() as stack:
            peers = await stall(stack, capped, hook, CROWD)
            assert len(gauge.descriptors()) > CROWD
            await hook.deliver("a prompt sender")
            for peer, status in zip(peers[-2:], (400, 403), strict=True):
                await peer.send(h11.Data(data=b" "), h11.EndOfMessage())
                assert (await peer.read_response()).status == status


async def test_a_thousand_watchers_at_once_may_vanish(spawned, capped):
    async with leaving_nothing(spawned, capped, CROWD_RESIDUE_BYTES_MAX) as gauge:
        with ExitStack() as stack:
            await watch(stack, capped, CROWD)
            assert len(gauge.descriptors()) > CROWD
            await takes_a_turn(capped)  # so that each goes with events unread, which resets it


def count_tasks(task=None):
    task = task or trio.lowlevel.current_root_task()
    return 1 + sum(count_tasks(c) for nursery in task.child_nurseries for c in nursery.child_tasks)


async def test_no_task_outlives_a_stalled_refused_or_vanished_request(session, monkeypatch):
    hook = await create_hook(session)
    await session.read()
    baseline = count_tasks()
    with ExitStack() as stack:
        await watch(stack, session, 100)
        await stall(stack, session, hook, 100)
        assert count_tasks() > baseline + 200
        assert (await put(session, filled(b"", b"[", b"", MIB))).status == 400
        assert (await put(session, paste(size=INPUT_BYTES_MAX + 1))).status == 413
    with ExitStack() as stack:
        monkeypatch.setattr(exchange, "BODY_SECONDS_MAX", 0.2)
        for peer in await stall(stack, session, hook, 2):
            assert (await peer.read_head()).status == 408
    await comes_down(count_tasks, baseline)
