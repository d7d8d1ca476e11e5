"""All that comes before the chat takes the terminal, and can still fail as any command does."""

import os
import sys
from pathlib import Path

from attrs import frozen

from daemon.cli import asking, notices
from daemon.cli.chat import welcome
from daemon.cli.chat.news import Plan
from daemon.cli.keeper import Keeper
from daemon.cli.opening import Opener, workspace_of
from daemon.cli.policy.wishes import Wishes
from daemon.cli.profiles import Profiles
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.errors import ClientError
from daemon.client.link import Link
from daemon.client.shapes import Session
from daemon.home import Home

NO_TERMINAL = """\
The chat needs a terminal that can move its cursor. Without one:

  creche run "fix the failing test"     gives an agent a task, and prints its answer
  creche --help                         lists the other commands"""


def _has_terminal() -> bool:
    can_draw = sys.stdout is not None and sys.stdout.isatty()
    return asking.is_interactive() and can_draw and os.environ.get("TERM") != "dumb"


@frozen
class Visit:
    folder: Path | None
    session: str | None
    takes_latest: bool
    model: str | None
    wishes: Wishes

    def carry_out(self, home: Home, screen: Screen) -> int:
        if not _has_terminal():
            raise ClientError(NO_TERMINAL)
        keeper, profiles = Keeper(home, screen), Profiles(home, screen, self.model)
        client = Client(Link(home, keeper.start, keeper.explain_delay))
        if self.session is None:
            welcome.ensure_provider(client, profiles, screen)
        session = self._resume(client, Opener(client, profiles, screen), screen)
        notices.warn(client, screen)
        screen.end_line()
        plan = Plan(session.workspace if session else workspace_of(self.folder), self.model)

        from daemon.cli.chat.terminal import converse

        return converse(home, plan, self.wishes, session)

    def _resume(self, client: Client, opener: Opener, screen: Screen) -> Session | None:
        prefix = self.session
        if self.takes_latest:
            if not (recent := client.recent_sessions(workspace_of(self.folder), 1)):
                screen.note("This folder has no session yet, so this is a new one.")
                return None
            prefix = recent[0].id
        if prefix is None:
            return None
        session = opener.resume(prefix, self.folder, self.model)
        self.wishes.apply(client, session.id)
        return session
