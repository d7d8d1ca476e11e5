"""A session's doings, as lines that scroll by."""

import json
from collections.abc import Sequence

from daemon.cli import figures
from daemon.cli.screen import Screen, Style
from daemon.client.entries import Diff, Entry, NoDiff
from daemon.client.events import Compacted, Reset, Retry, ToolProgress
from daemon.client.narrator import Told, Words
from daemon.client.shapes import Progress, Reason, Status

EXCERPT_LINES_MAX = 4
DIFF_LINES_MAX = 20

_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red"}
_PHASE_HINTS = {"generating": "Waiting for the model…", "compacting": "Compacting…"}


def _gist(arguments: object) -> str:
    if isinstance(arguments, dict):
        arguments = figures.telling_argument(arguments, arguments)
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return " ⏎ ".join(line.strip() for line in text.splitlines() if line.strip())


def _excerpt(text: str) -> list[str]:
    lines = text.strip("\n").splitlines()
    if len(lines) > EXCERPT_LINES_MAX + 1:  # a verdict tends to come last
        half = EXCERPT_LINES_MAX // 2
        lines[half:-half] = [f"… {len(lines) - 2 * half} more lines"]
    return lines


class Display:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._message_id: str | None = None
        self._unannounced: dict[str, str] = {}
        """A reply's calls are stored together. Each is shown when its turn to run comes."""
        self._obstacle: Reason | None = None

    def show(self, told: Told) -> None:
        match told:
            case Words():
                self._words(told)
            case Entry():
                self._entry(told)
            case ToolProgress(Progress() as progress):
                self._progress(progress)
            case Compacted():
                self._screen.note(figures.compaction(told))
            case Retry(reason=Reason(figures.USAGE_LIMIT) as reason):
                self._wait(reason)
            case Retry(reason=Reason("provider_overflow") as reason):
                self._obstacle = reason
                self._screen.note("The conversation is too long for the model. Making room.")
            case Retry(_, attempt, reason, delay_ms):
                self._obstacle = reason
                self._screen.warn(reason.detail)
                self._screen.note(f"Retrying in {delay_ms / 1000:.1f} s (attempt {attempt}).")
            case Status():
                self._status(told)
            case Reset(snapshot):
                self._status(snapshot.status)
                for progress in snapshot.current_progress:
                    self._progress(progress)

    def _words(self, words: Words) -> None:
        text = words.text
        if words.message_id != self._message_id:
            if not text.strip():
                return
            self._screen.end_line()
            self._message_id, text = words.message_id, text.lstrip("\n")
            text = f"Thinking: {text}" if words.voice == "thinking" else text
        self._screen.write(text, "dim" if words.voice == "thinking" else "plain")

    def _status(self, status: Status) -> None:
        if reason := status.obstacle:
            self._wait(reason)
        if reason and reason.code == figures.USAGE_LIMIT:
            self._screen.hint("Waiting for the limit to reset…")
        elif status.phase in _PHASE_HINTS:
            self._screen.hint(_PHASE_HINTS[status.phase])

    def _wait(self, reason: Reason) -> None:
        if reason != self._obstacle:
            self._obstacle = reason
            self._screen.warn(figures.wait(reason))

    def _progress(self, progress: Progress) -> None:
        if progress.phase == "running":
            self._announce(progress.call_id)
        else:
            self._screen.end_line()
            self._screen.hint(f"Writing a call to {progress.name}…")

    def _announce(self, call_id: str) -> None:
        if line := self._unannounced.pop(call_id, None):
            self._screen.short_line(line, "bold")

    def _entry(self, entry: Entry) -> None:
        if sender := entry.sender:
            self._screen.short_line(f"From {sender}:", "bold")
            self._indented([(line, "dim") for line in _excerpt(entry.text)])
        elif entry.kind == "note":
            self._screen.note(f"Note: {entry.text}")
        elif entry.tool and entry.kind == "tool_call":
            line = f"> {entry.tool.name} {_gist(entry.value('arguments'))}"
            self._unannounced[entry.tool.id] = line
        elif entry.tool:
            self._announce(entry.tool.id)
            self._result(entry)

    def _result(self, entry: Entry) -> None:
        if not (entry.went_well and entry.changes):
            lines = _excerpt(entry.text)
            self._indented([(line, "dim" if entry.went_well else "red") for line in lines])
        for change in entry.changes:
            self._change(change)

    def _change(self, change: Diff | NoDiff) -> None:
        if isinstance(change, NoDiff):
            return self._indented([(f"{change.path}: {change.reason}", "dim")])
        lines = change.diff.splitlines()
        first_hunk = next((i for i, line in enumerate(lines) if line.startswith("@@")), 0)
        lines = lines[first_hunk:]
        if len(lines) > DIFF_LINES_MAX + 1:
            lines[DIFF_LINES_MAX:] = [f"… {len(lines) - DIFF_LINES_MAX} more lines"]
        self._indented([(f"{change.path} (+{change.added} -{change.removed})", "dim")])
        return self._indented([(line, _DIFF_STYLES.get(line[:1], "dim")) for line in lines])

    def _indented(self, lines: Sequence[tuple[str, Style]]) -> None:
        for line, style in lines:
            self._screen.short_line(f"  {line}", style)
