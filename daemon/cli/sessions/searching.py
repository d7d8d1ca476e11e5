"""`creche search`"""

from datetime import datetime
from itertools import groupby, islice
from pathlib import Path

from attrs import frozen

from daemon.cli.prompt import mend
from daemon.cli.screen import EXIT_FAILED, Screen, inert, spelled_out
from daemon.cli.wording import age, folder_name, unique_chars
from daemon.client.api import Client
from daemon.client.decoding import decode
from daemon.client.paging import PAGE_ITEMS_MAX, listing

_SPEAKERS = {"user": "you", "assistant": "agent", "tool_call": "call", "tool_result": "result"}


@frozen
class Hit:
    session_id: str
    session_name: str
    workspace: str
    position: int
    kind: str
    excerpt: str
    created_at: datetime


def _lines(hits: list[Hit]) -> list[str]:
    """Under a heading for each session. The one with the latest hit comes first."""
    order = {id: rank for rank, id in enumerate(dict.fromkeys(hit.session_id for hit in hits))}
    chars, lines = unique_chars(order), list[str]()
    gathered = sorted(hits, key=lambda hit: order[hit.session_id])
    for session_id, group in groupby(gathered, lambda hit: hit.session_id):
        found = list(group)
        where = f"{age(found[0].created_at)}  {folder_name(found[0].workspace)}"
        lines += ["", f"{session_id[:chars]}  {where}  {found[0].session_name}"]
        lines += (
            f"{hit.position:>6} {_SPEAKERS.get(hit.kind, hit.kind):<8} {inert(hit.excerpt)}"
            for hit in found
        )
    return lines[1:]


def find(
    client: Client, screen: Screen, query: str, folder: Path | None, count: int, as_json: bool
) -> int:
    client.link.require("transcript_search")
    workspace, limit = folder and mend(str(folder)), min(count + 1, PAGE_ITEMS_MAX)
    every = listing(
        client.link.send, "/search", query=query or " ", workspace=workspace, limit=limit
    )
    found = list(islice(every, count + 1))
    found, has_more = found[:count], len(found) > count
    if as_json:
        screen.json({"hits": found, "more": has_more})
    elif found:
        lines = _lines([decode(document, Hit) for document in found])
        screen.report(*(screen.fitted_result(spelled_out(line)) for line in lines))
        if has_more:
            screen.note("There are older ones: -n N.")
    else:
        screen.note("Nothing matches. Only whole words are found, and punctuation is left out.")
    return 0 if found else EXIT_FAILED
