"""What the menu offers for a slash command's argument. Finding it blocks."""

from contextlib import suppress

from attrs import frozen

from daemon.cli.chat import reading
from daemon.cli.chat.news import Choice, Plan
from daemon.cli.screen import Screen
from daemon.cli.wording import age, folder_name
from daemon.client.api import Client, new_id
from daemon.client.errors import Refused
from daemon.client.family import read_family
from daemon.client.shapes import Summary

LISTED_SESSIONS_MAX = 100


def doing(row: Summary) -> str:
    if reason := row.status.blocking_reason:
        return f"waiting: {reason.detail}"
    last = row.activity.lines[-1].text.strip() if row.activity.lines else ""
    return " · ".join(filter(None, ["working" if row.has_work else "idle", last]))


@frozen
class Choices:
    client: Client
    screen: Screen
    plan: Plan
    session_id: str | None

    def of(self, command: str) -> list[Choice]:
        finders = {
            "resume": self._sessions,
            "model": self._models,
            "agents": self._family,
            "skills": self._skills,
        }
        return finders[command]()

    def _sessions(self) -> list[Choice]:
        here = self.plan.workspace
        with suppress(Refused):  # it has been deleted
            here = self.client.session(self.session_id).workspace if self.session_id else here
        rows = self.client.recent_sessions(None, LISTED_SESSIONS_MAX)
        choices = []
        for row in sorted(rows, key=lambda row: (row.id == self.session_id, row.workspace != here)):
            facts = [
                "this one" if row.id == self.session_id else "",
                "working" if row.status.run_id else age(row.activity_at),
                folder_name(row.workspace) if row.workspace != here else "",
            ]
            choices.append(Choice(row.id, row.name or row.id, " · ".join(filter(None, facts))))
        return choices

    def _models(self) -> list[Choice]:
        providers, name = self.client.providers()[0], self.plan.profile
        if self.session_id:
            name = self.client.session(self.session_id).provider_profile
        name, choices = name or providers.default_profile or "", []
        try:
            for row in self.client.models(name):
                window = row.get("effective_context_tokens")
                detail = f"{window:,} tokens" if isinstance(window, int) else ""
                choices.append(Choice(str(row.get("id")), str(row.get("id")), detail))
        except Refused:
            self.screen.warn(f"{name!r} did not list its models. You can still type a name.")
        return choices + [
            Choice(f"@{other}", f"@{other}", f"profile · {profile.model}")
            for other, profile in providers.profiles.items()
            if other != name
        ]

    def _family(self) -> list[Choice]:
        if self.session_id is None:
            return []
        rows = read_family(self.client, self.session_id).rows.values()

        def branch(parent_id: str | None, depth: int) -> list[Choice]:
            choices = []
            for row in sorted((r for r in rows if r.parent_id == parent_id), key=lambda r: r.id):
                shown = "this one · " * (row.id == self.session_id) + doing(row)
                choices.append(Choice(row.id, "  " * depth + (row.address or "main"), shown))
                choices += branch(row.id, depth + 1)
            return choices

        return branch(None, 0) if len(rows) > 1 else []

    def _skills(self) -> list[Choice]:
        if self.session_id:
            skills = reading.skills(self.client, self.session_id)[0]
        else:  # only a session has a catalog
            passing = self.client.create_session(new_id(), self.plan.workspace)
            try:
                skills = reading.skills(self.client, passing.id)[0]
            finally:
                self.client.delete_session(passing)
        usable = (skill for skill in skills if skill.effective_enabled)
        return [Choice(skill.title, skill.title, skill.description) for skill in usable]
