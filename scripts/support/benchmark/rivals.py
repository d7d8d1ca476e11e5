"""OpenCode and Codex as contenders. Each runs as its native binary, with its calls home off."""

import itertools
import json
import os
import select
import shutil
import socket
import sys
from abc import abstractmethod
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from bare_api import WAIT_SECONDS_MAX
from installing import CACHE, Cached, run, say

from benchmark import model
from benchmark.contender import Contender

OPENCODE_VERSION = "1.19.5"
CODEX_VERSION = "0.177.3"
GREETING_SECONDS_APART = 0.025


def _install(folder: Path) -> None:
    if not shutil.which("npm"):
        sys.exit("Installing the rivals needs npm on the PATH.")
    say(f"installing OpenCode and Codex into {folder}")
    folder.mkdir()
    options = ("--no-audit", "--no-fund", "--ignore-scripts", "--loglevel", "error")
    packages = f"opencode-ai@{OPENCODE_VERSION}", f"@openai/codex@{CODEX_VERSION}"
    run("npm", "install", *options, "--prefix", folder, *packages)


INSTALLED = Cached(CACHE / f"rivals-{OPENCODE_VERSION}-{CODEX_VERSION}", _install)


def _installed(pattern: str) -> Path:
    """Of a program's builds, the one with the shortest name is the usual one."""
    return min(INSTALLED.folder.glob(f"node_modules/{pattern}"), key=lambda path: len(str(path)))


class _Rival(Contender):
    def __init__(self, folder: Path, endpoint: str) -> None:
        super().__init__(folder, endpoint)
        ripgrep = _installed("@openai/codex-linux-*/vendor/*/codex-path")  # or they would fetch it
        self.variables["PATH"] += f"{os.pathsep}{ripgrep}"
        self.variables["DO_NOT_TRACK"] = "1"
        self.configure()
        with self.running():
            pass  # which makes its database

    @abstractmethod
    def configure(self) -> None: ...


class OpenCode(_Rival):
    name = "OpenCode `/session`"
    events = "/event"

    def configure(self) -> None:
        folder = self.folder / ".config/opencode"
        # Unless its plugin package looks installed, it would wait for npm.
        (folder / "node_modules").mkdir(parents=True)
        needs = {"dependencies": {"@opencode-ai/plugin": "*"}}
        (folder / "package-lock.json").write_text(json.dumps({"packages": {"": needs}}))
        limit = {"context": model.WINDOW_TOKENS, "output": model.WINDOW_TOKENS // 10}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": self.endpoint, "apiKey": "unused"},
            "models": {model.NAME: {"tool_call": True, "limit": limit}},
        }
        settings = {
            "model": f"bench/{model.NAME}",
            "provider": {"bench": provider},
            "enabled_providers": ["bench"],
            "share": "disabled",
            "autoupdate": False,
        }
        (folder / "opencode.json").write_text(json.dumps(settings))
        for feature in ("AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH"):
            self.variables[f"OPENCODE_DISABLE_{feature}"] = "1"
        self.variables["npm_config_offline"] = "true"
        self._binary = _installed("opencode-linux-*/bin/opencode")

    def running(self) -> AbstractContextManager[float]:
        self._greetings: list[socket.socket] = []
        self._is_watched = False
        return super().running()

    def command(self) -> list[str | Path]:
        return [self._binary, "serve", "--port", str(self.port)]

    def greet(self) -> None:
        # It may listen a moment before it can answer, and then never answers that connection.
        # So open another now and then, and take the first answer on any.
        address = ("127.0.0.1", self.port)
        self._greetings.append(self._cleanup.enter_context(socket.create_connection(address)))
        self._greetings[-1].sendall(b"GET /global/health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        for answered in select.select(self._greetings, [], [], GREETING_SECONDS_APART)[0]:
            self._greetings.remove(answered)
            if b" 200 " in answered.recv(16):
                return
        raise ConnectionError

    def create(self) -> str:
        if not self._is_watched:  # one stream carries every session
            self.read_on(self.api.watch(self.events), self.take)
            self._is_watched = True
        return self.add_session()

    def add_session(self) -> str:
        # Given a title, it does not ask the model for one.
        return self.api.call("POST", "/session", {"title": "bench"})["id"]

    def send(self, session_id: str, text: str) -> None:
        parts = [{"type": "text", "text": text}]
        self.api.call("POST", f"/session/{session_id}/prompt_async", {"parts": parts})

    def take(self, event: Any) -> None:
        match event:
            case {"type": "message.part.delta", "properties": data}:
                self.hear(data["sessionID"], data["delta"])
            case {"type": "session.idle", "properties": data}:
                self.hear_end(data["sessionID"])


class OpenCodeApi(OpenCode):
    """The same server, by the newer routes, which store an input before they acknowledge it."""

    name = "OpenCode `/api`"
    events = "/api/event"

    def add_session(self) -> str:
        chosen = {"providerID": "bench", "id": model.NAME}
        body = {"model": chosen, "location": {"directory": str(self.workspace)}}
        return self.api.call("POST", "/api/session", body)["data"]["id"]

    def send(self, session_id: str, text: str) -> None:
        self.api.call("POST", f"/api/session/{session_id}/prompt", {"prompt": {"text": text}})

    def take(self, event: Any) -> None:
        match event:
            case {"type": "session.next.text.delta", "data": data}:
                self.hear(data["sessionID"], data["delta"])
            case {"type": "session.next.step.ended", "data": {"finish": "stop"} as data}:
                self.hear_end(data["sessionID"])


class Codex(_Rival):
    name = "Codex"

    def configure(self) -> None:
        off = ("apps", "plugins", "remote_plugin", "api_key_model_discovery")
        settings = {
            "model": model.NAME,
            "model_provider": "bench",
            "model_providers.bench.name": "bench",
            "model_providers.bench.base_url": self.endpoint,
            "model_providers.bench.wire_api": "responses",
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
            **{f"features.{name}": False for name in (*off, "daemon_updates", "in_app_updates")},
        }
        (self.folder / ".codex").mkdir()
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        (self.folder / ".codex/config.toml").write_text("".join(lines))
        self._binary = _installed("@openai/codex-linux-*/vendor/*/bin/codex")
        self._serial, self._replies = itertools.count(), dict[int, Future[Any]]()

    def command(self) -> list[str | Path]:
        return [self._binary, "app-server"]

    def _write(self, message: object) -> None:
        assert self.process.stdin is not None
        os.write(self.process.stdin.fileno(), f"{json.dumps(message)}\n".encode())

    def _call(self, method: str, **parameters: object) -> Any:
        reply = self._replies[serial := next(self._serial)] = Future()
        self._write({"id": serial, "method": method, "params": parameters})
        answer = reply.result(WAIT_SECONDS_MAX)
        return answer["result"] if "result" in answer else sys.exit(f"{method}: {answer}")

    def greet(self) -> None:
        assert self.process.stdout is not None
        self.read_on(self.process.stdout, self._take)
        self._call("initialize", clientInfo={"name": "bench", "version": "1"})
        self._write({"method": "initialized"})

    def create(self) -> str:
        started = self._call("thread/start", cwd=str(self.workspace), approvalPolicy="never")
        return started["thread"]["id"]

    def send(self, session_id: str, text: str) -> None:
        self._call("turn/start", threadId=session_id, input=[{"type": "text", "text": text}])

    def _take(self, message: Any) -> None:
        match message:
            case {"method": "item/agentMessage/delta", "params": data}:
                self.hear(data["threadId"], data["delta"])
            case {"method": "turn/completed", "params": data}:
                self.hear_end(data["threadId"])
            case {"id": serial} if "method" not in message:
                self._replies.pop(serial).set_result(message)


RIVALS = (OpenCode, OpenCodeApi, Codex)
