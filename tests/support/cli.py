"""The real command line, as a process whose output a test can wait for."""

import errno
import json
import os
import re
import signal
import subprocess

import trio

from daemon.client import lifecycle
from daemon.home import Home
from tests.support.daemons import CRECHE, environment
from tests.support.forking import open_process

TERMINAL = object()
"""Stands for a pseudo-terminal as any of the streams. What it shows is read as `screen`."""

NO_BROWSER = dict.fromkeys(
    ("DISPLAY", "WAYLAND_DISPLAY", "SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"), ""
) | {"BROWSER": "true"}
SURROUNDINGS = {"TERM": "xterm", "NO_COLOR": "", "OPENROUTER_API_KEY": ""} | NO_BROWSER


class Command:
    def __init__(self, process, terminal):
        self.process, self.status, self._terminal = process, None, terminal
        self._read = {"out": b"", "err": b"", "screen": b""}
        self._news, self._done = trio.Event(), trio.Event()

    out = property(lambda self: self._read["out"].decode())
    err = property(lambda self: self._read["err"].decode(errors="replace"))
    screen = property(lambda self: self._read["screen"].decode(errors="replace"))

    @property
    def progress(self):
        """Stderr without its closing lines of totals, or a notice that depends on the machine."""
        notice = r"^creche: Tools .*\n(.*\n){0,4}?To hide this: creche dismiss sandbox-.*\n"
        return re.sub(rf"(?m){notice}|^Used so far: .*\n(Changed .*\n)?\Z", "", self.err)

    @property
    def session_id(self):
        return re.search(r"session ([0-9a-f-]{36})", self.err)[1]

    async def says(self, text):
        while text not in self.err + self.screen:
            assert not self._done.is_set(), f"it ended without saying {text!r}:\n{self.err}"
            await self._news.wait()

    async def ended(self):
        await self._done.wait()
        assert "Traceback" not in self.err + self.screen, self.err + self.screen
        return self

    async def type(self, line):
        await (self.process.stdin or self._terminal).send_all(f"{line}\n".encode())

    def ctrl_c(self):
        self.process.send_signal(signal.SIGINT)

    async def collect(self, streams):
        async with trio.open_nursery() as nursery:
            for name, stream in streams.items():
                if stream:
                    nursery.start_soon(self._drain, name, stream)
        self.status = await self.process.wait()
        self._done.set()
        self._news.set()

    async def _drain(self, name, stream):
        async with stream:
            try:
                async for data in stream:
                    self._read[name] += data
                    self._news.set()
                    self._news = trio.Event()
            except trio.BrokenResourceError as error:  # how a terminal says that it is done
                assert error.__cause__.errno == errno.EIO


class Creche:
    def __init__(self, nursery, home, workspace):
        self.home = Home(home)
        self._nursery, self._workspace = nursery, workspace
        self._commands = []
        self.hurried = {}
        """Shorter waits for the commands that start from now on: see `open_process`."""

    async def start(self, *arguments, piped=None, streams=None, cwd=None, fresh=False, **variables):
        streams = {
            "stdin": subprocess.DEVNULL if piped is None else subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | (streams or {})
        ours, theirs = os.openpty() if TERMINAL in streams.values() else (None, None)
        process = await open_process(
            [*CRECHE, *arguments],
            env=environment(self.home.root, **SURROUNDINGS | variables),
            cwd=cwd or self._workspace,
            fresh=fresh,
            hurried=self.hurried,
            **{name: theirs if kind is TERMINAL else kind for name, kind in streams.items()},
        )
        if theirs:
            os.close(theirs)
        terminal = ours and trio.lowlevel.FdStream(ours)
        self._commands.append(command := Command(process, terminal))
        self._nursery.start_soon(
            command.collect, {"out": process.stdout, "err": process.stderr, "screen": terminal}
        )
        if piped is not None:
            async with process.stdin:
                await process.stdin.send_all(piped)
        return command

    async def __call__(self, *arguments, **options):
        return await (await self.start(*arguments, **options)).ended()

    async def on_terminal(self, *arguments, **options):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), TERMINAL)
        return await self.start(*arguments, streams=streams, **options)

    async def json(self, *arguments):
        return json.loads((await self(*arguments, "--json")).out)

    def saved(self, name):
        return json.loads((self.home.root / name).read_text())

    def signal_daemon(self, number):
        os.kill(self.home.live_record().pid, number)

    async def aclose(self):
        for command in self._commands:
            command.process.kill()
            await command.process.wait()
            if command.process.stdin:
                await command.process.stdin.aclose()
        if (holder := self.home.holder()) and holder.pid != os.getpid():
            await trio.to_thread.run_sync(lifecycle.stop, self.home)


def spawn(name):
    return "spawn_agent", {"name": name, "task": name}


async def delegating(creche, model, *names, options=(), **variables):
    """A run of "boss", whose turn has ended while the children that it spawned work on."""
    run = await creche.start("run", *options, "boss", **variables)
    await (await model.asked("boss")).call(*map(spawn, names))
    await (await model.asked("boss")).answer("Delegated.")
    await run.says("Waiting for sub-agents")
    return run
