"""A tool call as lines: while it is written, while it waits for an answer, and once it has run."""

import json
import re

from rich.text import Text

from daemon.cli import figures
from daemon.cli.approvals import card
from daemon.cli.chat.lines import (
    clipped,
    folded,
    indented,
    paragraph,
    styled,
    wrapped,
)
from daemon.cli.wording import counted, folder_name
from daemon.client.approvals import Approval
from daemon.client.entries import Diff, Entry, NoDiff
from daemon.client.shapes import Progress

CALL_LINES_MAX = 6
OUTPUT_LINES_MAX = 6
DIFF_LINES_MAX = 40
LINE_ROWS_MAX = 3
FULL_LINES_MAX = 2000

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_SIGN_STYLES = {"+": "green", "-": "red"}
_EDIT_STYLES = {"  old:": "red", "  new:": "green"}
_GUTTER = re.compile(r" *\d+ \| ")


def _gist(arguments: object) -> str:
    if isinstance(arguments, dict):
        pairs = (f"{name}: {_plain(value)}" for name, value in arguments.items())
        arguments = figures.telling_argument(arguments, ", ".join(pairs))
    return "" if arguments is None else _plain(arguments)


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _more(count: int) -> Text:
    return styled(f"… {counted(count, 'more line')} (Ctrl-O)", "dim")


def _rows(line: Text, width: int, is_full: bool) -> list[Text]:
    return wrapped(line if is_full else clipped(line, width * LINE_ROWS_MAX), width)


def heading(name: str, source: str, width: int, colour: str, is_full: bool = False) -> list[Text]:
    title = Text.assemble(("• ", colour), styled(name, "bold"))
    rows = source.strip("\n").split("\n")
    if len(rows) == 1:
        whole = Text.assemble(styled(name, "bold"), " ", styled(rows[0]))
        return indented(_rows(whole, width - 2, is_full), styled("• ", colour))
    most = FULL_LINES_MAX if is_full else CALL_LINES_MAX
    lines = [piece for row in rows[:most] for piece in _rows(styled(row), width - 4, is_full)]
    lines += [_more(len(rows) - most)] * (len(rows) > most)
    bar = styled("  │ ", "dim")
    return [clipped(title, width), *indented(lines, bar, bar)]


def being_written(progress: Progress, width: int) -> list[Text]:
    source = progress.preview.text if progress.preview else ""
    rows = source.strip("\n").split("\n")[-CALL_LINES_MAX:]
    if len(rows) > 1:
        return heading(progress.name, "\n".join(rows), width, "dim")
    return heading(progress.name, rows[0], width, "dim", is_full=True)[-CALL_LINES_MAX:]


def running(call: Entry, width: int) -> list[Text]:
    name = call.tool.name if call.tool else ""
    return heading(name, _gist(call.value("arguments")), width, "yellow")


def finished(call: Entry | None, result: Entry, width: int, *, is_full: bool = False) -> list[Text]:
    went_well = result.went_well
    name, source = result.tool.name if result.tool else "", call and call.value("arguments")
    lines = heading(name, _gist(source), width, "green" if went_well else "red", is_full)
    output = result.text.strip("\n")
    if name == "read" and went_well and not is_full and "\n" in output:
        body = [styled(f"{counted(len(output.splitlines()), 'line')} (Ctrl-O)", "dim")]
    elif name in ("write", "edit") and went_well and result.changes:
        body = []
    else:
        verdict = "dim" if went_well else "red"
        body = excerpt(output or "(no output)", verdict, width - 4, is_full)
    for change in result.changes:
        body += _change(change, width - 4, is_full)
    return lines + indented(body, styled("  └ ", "dim"))


def excerpt(text: str, last_style: str, width: int, is_full: bool = False) -> list[Text]:
    """Its two ends. A verdict tends to come last."""

    def shown(rows: list[str], style: str = "dim") -> list[Text]:
        return [piece for row in rows for piece in _rows(styled(row, style), width, is_full)]

    rows, half = text.split("\n"), (FULL_LINES_MAX if is_full else OUTPUT_LINES_MAX) // 2
    last = shown(rows[-1:], last_style)
    if len(rows) <= 2 * half + 1:
        return shown(rows[:-1]) + last
    return [*shown(rows[:half]), _more(len(rows) - 2 * half), *shown(rows[-half:-1]), *last]


def _change(change: Diff | NoDiff, width: int, is_full: bool) -> list[Text]:
    if isinstance(change, NoDiff):
        return folded(styled(f"{change.path}: {change.reason}", "dim"), width)
    counts = (f" +{change.added}", "green"), (f" -{change.removed}", "red")
    lines = folded(Text.assemble(styled(change.path), *counts), width)
    rows, most = _numbered(change.diff), FULL_LINES_MAX if is_full else DIFF_LINES_MAX
    digits = max((len(number) for number, _ in rows[:most]), default=0)
    for number, row in rows[:most]:
        style = _SIGN_STYLES.get(row[:1], "dim")
        gutter = Text.assemble((f"{number:>{digits}} ", "dim"), styled(f"{row[:1]:1} ", style))
        lines += indented(_rows(styled(row[1:], style), width - digits - 3, is_full), gutter)
    return lines + [_more(len(rows) - most)] * (len(rows) > most)


def _numbered(diff: str) -> list[tuple[str, str]]:
    """The lines of the hunks. One that was removed has its old number, and any other its new."""
    rows: list[tuple[str, str]] = []
    old = new = None
    for row in diff.removesuffix("\n").split("\n"):
        if hunk := _HUNK.match(row):
            rows += [("⋮", "")] * bool(rows)
            old, new = int(hunk[1]), int(hunk[2])
        elif old is not None and new is not None and not row.startswith("\\"):
            rows.append((str(old if row.startswith("-") else new), row))
            old, new = old + (not row.startswith("+")), new + (not row.startswith("-"))
    return rows


def asked(approval: Approval, who: str | None, width: int) -> list[Text]:
    """Never clipped: nobody is to approve on the strength of a beginning."""
    origin = " from a Python cell" if approval.from_cell else ""
    title = card.visible(f"{who or 'The agent'} wants to call {approval.tool}{origin}")
    lines, style = paragraph(title, "bold yellow", width, styled("? ", "bold yellow")), ""
    for row in card.arguments(approval):
        if gutter := _GUTTER.match(row):
            edge = gutter[0][2:].replace("|", "│")
            pieces = folded(styled(row[gutter.end() :], style), width - len(edge))
            lines += indented(pieces, styled(edge, "dim"), styled("┆ ".rjust(len(edge)), "dim"))
        else:
            style = _EDIT_STYLES.get(row, "") if approval.tool == "edit" else ""
            lines += indented(folded(styled(row[2:]), width - 4), "  ", "    ")
    where = card.visible(folder_name(approval.workspace))
    lines += paragraph(
        f"in {where} · expires {figures.local_time(approval.expires_at)}", "dim", width
    )
    for warning in card.warning(approval):
        lines += paragraph(warning, "bold red", width)
    return lines
