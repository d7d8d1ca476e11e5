"""What a session's descendants do, in a line each time."""

from collections.abc import Sequence
from datetime import datetime

from attrs import evolve

from daemon.cli import figures
from daemon.cli.screen import Screen
from daemon.client.family import Family
from daemon.client.shapes import Activity, Line, Reason, Summary

_STREAMED_KINDS = ("assistant", "thinking")


def _new_lines(before: Sequence[Line], after: Sequence[Line]) -> Sequence[Line]:
    """Each is a window on the latest lines. Streamed ones grow in place, so they are left out."""
    old, new = ([x for x in lines if x.kind not in _STREAMED_KINDS] for lines in (before, after))
    overlap = next(n for n in range(len(old), -1, -1) if old[len(old) - n :] == new[:n])
    return new[overlap:]


def _running(row: Summary) -> dict[str, str]:
    return {call.call_id: call.name for call in row.current_progress if call.phase == "running"}


def _tools_begun(before: Summary, after: Summary) -> list[str]:
    """The lines catch calls too brief to be seen running, but not one more among their like."""
    lines = _new_lines(before.activity.lines, after.activity.lines)
    unseen = [name for id, name in _running(after).items() if id not in _running(before)]
    return [line.text for line in lines if line.kind == "tool"] or unseen


class FamilyDisplay:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._seen: dict[str, Summary] = {}
        self._obstacles: dict[str, Reason] = {}
        self._waiting_after: str | None = None

    def show(self, family: Family, since: datetime | None) -> None:
        """What children from before `since` had done by the first sight of them is not news."""
        new_ids = {row.id for row in family.spawned_since(since)}
        for row in family.descendants:
            newborn = evolve(row, activity=Activity([]), current_progress=[], outstanding=True)
            before = self._seen.get(row.id) or (newborn if row.id in new_ids else row)
            self._seen[row.id] = row
            self._show_change(f"[{family.label(row)}]", before, row)

    def explain_wait(self, family: Family, after_turn_id: str | None) -> None:
        working = [family.label(row) for row in family.descendants if row.has_work]
        if working and self._waiting_after != after_turn_id:
            self._waiting_after = after_turn_id
            self._screen.short_line(f"Waiting for sub-agents: {', '.join(working)}", "dim")

    def _show_change(self, label: str, before: Summary, row: Summary) -> None:
        tools = _tools_begun(before, row)
        for name in tools:
            self._screen.short_line(f"{label} > {name}", "dim")
        reason = row.status.obstacle
        if reason and reason != self._obstacles.get(row.id):
            self._obstacles[row.id] = reason
            self._screen.warn(f"{label} {figures.wait(reason)}")
        if (before.has_work or tools) and not row.has_work:
            self._obstacles.pop(row.id, None)
            match row.activity.lines:
                case [*_, Line("error", why)]:
                    self._screen.short_line(f"{label} ended: {why}", "red")
                case _:
                    self._screen.short_line(f"{label} ended", "dim")
