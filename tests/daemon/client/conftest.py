from functools import partial
from urllib.parse import urlsplit

import pytest
import trio

from owners.session.reader import Watch
from tests.daemon.client.relay import Relay, misinform


@pytest.fixture
async def relay(nursery, api, home, monkeypatch):
    relay = Relay(urlsplit(api.record["url"]).port)
    (listener,) = await nursery.start(partial(trio.serve_tcp, relay.handle, 0, host="127.0.0.1"))
    url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
    misinform(home, monkeypatch, url=url)
    return relay


@pytest.fixture
def no_replay(monkeypatch):
    """Every watch that reconnects gets a reset."""
    real = Watch.__init__
    monkeypatch.setattr(
        Watch, "__init__", lambda self, seen, _, *rest: real(self, seen, None, *rest)
    )
