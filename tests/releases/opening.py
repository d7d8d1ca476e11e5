"""Running today's daemon on the first release's home."""

import json
import shutil
import sys
from pathlib import Path

from tests.releases import homes
from tests.support.api import Session, new_id
from tests.support.daemons import Embedded
from tests.support.issuer import Issuer
from tests.support.model import obliging

FIXTURE = Path(__file__).with_name("format-1")


class Opened:
    """The fixture, under a daemon whose clock reads the moment of the kill."""

    async def load(self, nursery, folder, model):
        self.root, self.model = homes.padded_root(folder.resolve()), model
        self.home, self.issuer = self.root / "home", await nursery.start(Issuer().serve)
        places = {
            "root": self.root,
            "python": sys.executable,
            "model": model.url,
            "issuer": self.issuer.url,
        }
        homes.load(FIXTURE / "home", self.home, places)
        self.files = {p: p.read_bytes() for p in self.home.glob("[op]*/*/*")}
        self.old_token = json.loads((self.home / "daemon.json").read_text())["token"]
        for name in ("work", "elsewhere"):
            (self.root / name).mkdir()
        shutil.copy(FIXTURE.parents[1] / "support/mcp_stdio.py", self.root / "server.py")
        (self.root / "server.json").write_text("{}")
        seen = json.loads(homes.specialised((FIXTURE / "seen.json").read_text(), places))
        self.ids, self.answers = seen["ids"], seen["answers"]
        self.daemon = Embedded(nursery, self.home)
        self.daemon.clock.offset_ms = seen["at_ms"] - self.daemon.clock()
        model.script = obliging

    async def start(self):
        self.api = await self.daemon.start()

    def __getitem__(self, name):
        return Session(self.api, self.ids[name])

    async def say(self, session, text):
        """Returns the request that ended the turn, and its answer."""
        response = await session.put(input_id := new_id(self.daemon.clock()), text)
        assert response.status == 202, response.body
        assert (await session.settled(input_id))["turn"]["state"] == "completed"
        return [r for r in self.model.requests if text in r.said("user")][-1], (
            await session.transcript()
        )[-1][1]

    async def turn_of(self, name, input_name):
        return (await self[name].settled(self.ids[input_name]))["turn"]["state"]

    async def rest(self, name):
        await self[name].until(lambda read: not read["outstanding"])
