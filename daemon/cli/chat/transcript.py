"""A session's doings as lines: those for the scrollback, and those that may yet change."""

from collections.abc import Callable

from rich.text import Text

from daemon.cli import figures
from daemon.cli.chat import calls
from daemon.cli.chat.lines import ACCENT, indented, paragraph, styled, wrapped
from daemon.cli.chat.news import Asked, Ended, Said, Settled
from daemon.cli.chat.streaming import Stream
from daemon.cli.wording import counted
from daemon.client.entries import Entry, OtherPart
from daemon.client.events import Compacted, Reset, Retry, ToolProgress
from daemon.client.narrator import Told, Words
from daemon.client.shapes import Progress, Reason

PROMPT = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} "
PROMPT_LINES_MAX = 60
OPEN_CALLS_MAX = 3

_ENDINGS = {
    "failed": ("The turn failed.", "red"),
    "interrupted": ("Interrupted.", "yellow"),
    "abandoned": ("The turn was cut short.", "yellow"),
    "unknown": ("The turn ended while the daemon was out of reach.", "yellow"),
}
_VERDICTS = {
    "approved": ("Approved.", "green"),
    "denied": ("Denied.", "red"),
    "expired": ("Denied, since no answer came in time.", "red"),
}


class Transcript:
    def __init__(self, width: Callable[[], int]) -> None:
        self._width = width
        self._final: list[Text] = []
        self._streams: dict[str, Stream] = {}
        """The message that is being written, if any."""
        self._calls: dict[str, Entry] = {}
        self._progress: dict[str, Progress] = {}
        self._last: tuple[Entry | None, Entry] | None = None
        self._ends_in_a_remark = False

    def take(self) -> list[Text]:
        lines, self._final = self._final, []
        return lines

    def open_lines(self, *, with_calls: bool) -> list[Text]:
        width = self._width()
        lines = [line for stream in self._streams.values() for line in stream.open_lines(width)]
        for call_id, progress in list(self._progress.items())[: OPEN_CALLS_MAX * with_calls]:
            call = self._calls.get(call_id)
            shown = calls.running(call, width) if call else calls.being_written(progress, width)
            lines += [Text(), *shown]
        return lines

    def add(self, lines: list[Text]) -> None:
        self._extend([Text(), *lines])

    def say(self, text: str, style: str = "dim") -> None:
        lines = paragraph(text, "" if style == "plain" else style, self._width())
        self._extend(lines if self._ends_in_a_remark else [Text(), *lines])
        self._ends_in_a_remark = True

    def close(self) -> None:
        """Nothing more will come of what is open."""
        self.end_message()
        self._calls.clear()
        self._progress.clear()

    def end_message(self) -> None:
        for stream in self._streams.values():
            self._extend(stream.finish(self._width()))
        self._streams.clear()

    def expand(self) -> None:
        if self._last is None:
            self.say("No tool has run yet.")
        elif self._last[1].tool:
            self.add(calls.finished(*self._last, self._width(), is_full=True))
        else:
            self._mail(self._last[1], is_full=True)

    def hear(self, news: Told | Said | Ended | Asked | Settled) -> None:
        match news:
            case Words(_, message_id, voice, text):
                if message_id not in self._streams:
                    self.end_message()
                    self._streams[message_id] = Stream(is_thought=voice == "thinking")
                self._extend(self._streams[message_id].add(text, self._width()))
            case Entry():
                self._entry(news)
            case ToolProgress(None):
                self._progress.clear()
            case ToolProgress(Progress() as progress):
                self._progress[progress.call_id] = progress
            case Reset(snapshot):
                self._progress = {each.call_id: each for each in snapshot.current_progress}
                if not snapshot.active_output:
                    self.end_message()
            case Retry():
                self._retry(news)
            case Compacted():
                self.say(figures.compaction(news))
            case Said(text, style):
                self.say(text, style)
            case Ended():
                self._ended(news)
            case Asked(approval, who):
                self.add(calls.asked(approval, who, self._width()))
            case Settled(_, state, note):
                verdict, colour = _VERDICTS.get(state, ("The call was withdrawn.", "dim"))
                self.say(f"{verdict} {note or ''}", colour)

    def _extend(self, lines: list[Text]) -> None:
        self._final += lines
        self._ends_in_a_remark &= not lines

    def _entry(self, entry: Entry) -> None:
        if entry.kind in ("assistant", "thinking", "tool_call"):
            self.end_message()
        if entry.sender:
            self._last = None, entry
            self._mail(entry)
        elif entry.kind in ("user", "continuation"):
            self._prompt(entry)
        elif entry.kind == "note":
            self.say(entry.text)
        elif entry.tool and entry.kind == "tool_call":
            self._calls[entry.tool.id] = entry
        elif entry.tool:
            self._progress.pop(entry.tool.id, None)
            self._last = self._calls.pop(entry.tool.id, None), entry
            self.add(calls.finished(*self._last, self._width()))

    def _prompt(self, entry: Entry) -> None:
        text = "/continue" if entry.kind == "continuation" else entry.text
        lines = wrapped(styled(text, "bold"), self._width() - 2)
        if (hidden := len(lines) - PROMPT_LINES_MAX) > 1:
            lines[PROMPT_LINES_MAX:] = [styled(f"… {counted(hidden, 'more line')}", "dim")]
        if images := entry.content.count(OtherPart("image")):
            lines.append(styled(f"with {counted(images, 'image')}", "dim"))
        self.add(indented(lines, styled(PROMPT, f"bold {ACCENT}")))

    def _mail(self, entry: Entry, is_full: bool = False) -> None:
        width = self._width()
        title = paragraph(f"From {entry.sender}", "bold", width, styled("• ", "magenta"))
        body = calls.excerpt(entry.text.strip("\n"), "dim", width - 4, is_full)
        self.add(title + indented(body, styled("  └ ", "dim")))

    def _retry(self, retry: Retry) -> None:
        was_writing = bool(self._streams)
        self.end_message()
        if retry.reason.code == "provider_overflow":
            self.say("The conversation is too long for the model. Making room.")
        elif retry.reason.code == figures.USAGE_LIMIT:
            self.say(waiting_for(retry.reason), "yellow")
        else:
            again = "The answer starts over" if was_writing else "Retrying"
            delay = f"{again} in {retry.delay_ms / 1000:.1f} s (attempt {retry.attempt})."
            self.say(f"{retry.reason.detail}\n{delay}", "yellow")

    def _ended(self, ended: Ended) -> None:
        self.close()
        cause = ended.outcome.detail if ended.outcome else ""
        if ended.state == "completed":
            if cause:
                self.say(cause, "yellow")
            return
        verdict, style = _ENDINGS.get(ended.state, (ended.state, "red"))
        self.say(f"{verdict} {cause}", style)
        if ended.state != "interrupted":
            self.say(ended.advice or "/continue has the agent go on.")


def waiting_for(reason: Reason) -> str:
    return figures.wait(reason).replace(figures.RESUMES_BY_ITSELF, "The work resumes by itself.")
