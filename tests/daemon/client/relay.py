"""A relay between the client and a real daemon, which can be made to misbehave."""

import json
import os
import re
from contextlib import suppress

import h11
import trio

from store.files import Held
from tests.support.http import LOST, Peer, connect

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


def misinform(home, monkeypatch, **changes):
    """Changes what clients read in daemon.json, over which the daemon would otherwise stop."""
    monkeypatch.setattr(Held, "check", lambda held: None)
    before = (record := home / "daemon.json").stat()
    record.write_text(json.dumps(json.loads(record.read_text()) | changes))
    os.utime(record, ns=(before.st_atime_ns, before.st_mtime_ns))  # for a check that is under way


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
