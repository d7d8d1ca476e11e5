"""/search"""

import attrs

from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.tokens import Tokens
from owners.common import pages
from owners.common.identity import timestamp
from owners.common.refusal import invalid
from owners.common.shapes import Json
from store.tables import search
from store.tables.search import WORDS_MAX, Sighting


def _hit(found: Sighting) -> Json:
    fields = attrs.asdict(found, filter=attrs.filters.exclude("number"))
    return fields | {"created_at": timestamp(found.created_at)}


async def search_transcripts(daemon: Daemon, call: Call) -> Reply:
    if len(terms := search.terms(call["query"])) > WORDS_MAX:
        raise invalid(f"Search for at most {WORDS_MAX} words, or put a phrase in double quotes.")
    tokens, limit = Tokens(daemon, "search", {**call.parameters, "next": None}), call["limit"]
    before = tokens.redeem(call["next"]) if call["next"] else None
    found, following = await daemon.store.read(
        lambda db: search.find_everywhere(db, terms, call["workspace"], before, limit)
    )
    page = pages.page(found, limit, _hit, lambda last: tokens.issue(last.number))
    return Reply(page | {"next": page["next"] or (following and tokens.issue(following))})


HANDLERS: dict[str, Handler] = {"searchTranscripts": search_transcripts}
