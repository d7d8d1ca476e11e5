"""Full-text search of transcripts. Triggers keep the index in step, inside the same commit."""

import re
import sqlite3
import sys
from contextlib import closing

from attrs import frozen

from store import rows
from store.database import REPAIR, Db, StorageError, is_damage
from store.migrations import Schema

WORDS_MAX = 16
EXCERPT_WORDS = 40
EXCERPT_CHARS_MAX = 400
EXCERPT_LEAD_CHARS = 40
MATCHES_EXAMINED_MAX = 2000
ENDING_CHARS_MAX = 5

SCHEMA = Schema(
    "search",
    [
        [
            """CREATE VIRTUAL TABLE search USING fts5 (
                text, session_id, content = entries, content_rowid = number,
                tokenize = 'porter unicode61 remove_diacritics 2'
            )""",
            """CREATE TRIGGER index_entry AFTER INSERT ON entries BEGIN
                INSERT INTO search (rowid, text, session_id)
                VALUES (new.number, new.text, new.session_id);
            END""",
            """CREATE TRIGGER unindex_entry AFTER DELETE ON entries BEGIN
                INSERT INTO search (search, rowid, text, session_id)
                VALUES ('delete', old.number, old.text, old.session_id);
            END""",
        ]
    ],
    when_damaged=["DROP TRIGGER IF EXISTS index_entry", "DROP TRIGGER IF EXISTS unindex_entry"],
)

OUT_OF_USE = f"The search index is damaged, and out of use. Nothing is lost. {REPAIR}"


class _OutOfUse(StorageError):
    code = "search_damaged"


@frozen
class Hit:
    position: int
    kind: str
    excerpt: str


@frozen
class Sighting:
    """A hit in any session."""

    number: int
    session_id: str
    session_name: str
    workspace: str
    position: int
    kind: str
    created_at: int
    excerpt: str


def is_in_use(db: Db) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'index_entry'").fetchone())


def check(db: Db) -> None:
    """Raises if the index does not match the transcripts."""
    db.execute("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")


def _phrase(text: str) -> str:
    """Quoted, so that nothing in it is read as FTS5's own syntax."""
    return '"' + " ".join(re.findall(r"\w+", text)) + '"'


def find(db: Db, session_id: str, query: str, except_tool: str, limit: int) -> list[Hit]:
    """Entries that hold every word, best first. Failing that, those that hold the exact string."""
    words = " ".join(map(_phrase, query.split()[:WORDS_MAX])) or '""'
    given = {
        "session_id": session_id,
        "match": f"session_id: {_phrase(session_id)} AND text: ({words})",
        "query": query.casefold(),
        "tool": except_tool,
        "limit": limit,
        "chars": EXCERPT_CHARS_MAX,
    }
    in_scope = (
        "entries.session_id = :session_id AND json_extract(detail, '$.call.name') IS NOT :tool"
    )
    kind = "iif(json_extract(detail, '$.mail.kind') = 'webhook', 'untrusted webhook data', kind)"
    by_words = f"""
        SELECT position, {kind} AS kind,
            substr(snippet(search, 0, '', '', '...', {EXCERPT_WORDS}), 1, :chars) AS excerpt
        FROM search JOIN entries ON number = search.rowid
        WHERE search MATCH :match AND {in_scope} ORDER BY rank LIMIT :limit
    """
    # Part of a word, punctuation, or a script that has no spaces.
    by_string = f"""
        SELECT position, {kind} AS kind,
            substr(text, max(instr(casefold(text), :query) - :chars / 4, 1), :chars) AS excerpt
        FROM entries WHERE {in_scope} AND instr(casefold(text), :query)
        ORDER BY position DESC LIMIT :limit
    """
    try:
        hits = rows.select(db, Hit, by_words, given) if is_in_use(db) else []
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
        hits = []
    return hits or rows.select(db, Hit, by_string, given)


def terms(query: str) -> list[str]:
    """Its words, and its phrases in double quotes. Punctuation alone is not indexed."""
    return [term for term in re.findall(r'"[^"]*"|[^\s"]+', query) if re.search(r"[^\W_]", term)]


def _place(text: str, term: str) -> int | None:
    """The index matches stems, so the term may be there with another ending."""
    words = re.findall(r"[^\W_]+", term)
    stems = [words[0][:-cut] for cut in range(1, ENDING_CHARS_MAX + 1) if len(words[0]) - cut > 2]
    for pattern in (r"[\W_]{1,8}".join(words), *stems):
        if found := re.search(rf"(?<![^\W_]){pattern}", text, re.IGNORECASE):
            return found.start()
    return None


def _excerpt(text: str, term: str) -> str:
    """FTS5's own `snippet` is quadratic in the matches of an entry, which may hold a megabyte."""
    place = _place(text, term) or 0
    start = max(place - EXCERPT_LEAD_CHARS, 0)
    if start and (gap := re.search(r"\s", text[start:place])):
        start += gap.end()
    end = start + EXCERPT_CHARS_MAX - 2
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


def find_everywhere(
    db: Db, wanted: list[str], workspace: str | None, before: int | None, limit: int
) -> tuple[list[Sighting], int | None]:
    """Entries that hold every term, the last stored first, and the `before` of the next page.

    The index is walked in its own order, so nothing is ranked or sorted, and the walk ends early.
    """
    if not wanted:
        return [], None
    if not is_in_use(db):
        raise _OutOfUse(OUT_OF_USE)
    sql = """
        SELECT number, entries.session_id, coalesce(name, automatic_name) AS session_name,
            workspace, position, kind, entries.created_at
        FROM search CROSS JOIN entries ON number = search.rowid
            CROSS JOIN sessions ON sessions.id = entries.session_id
        WHERE search MATCH ? AND search.rowid < ? ORDER BY search.rowid DESC
    """
    match = f"text: ({' '.join(map(_phrase, wanted))})"
    found: list[Sighting] = []
    with closing(db.execute(sql, [match, before or sys.maxsize])) as matches:
        for examined, row in enumerate(matches):
            # A continuation's text is ours, and no client is shown it.
            is_hit = workspace in (None, row["workspace"]) and row["kind"] != "continuation"
            if examined == MATCHES_EXAMINED_MAX or (is_hit and len(found) == limit):
                return found, row["number"] + 1
            if is_hit:
                read = db.execute("SELECT text FROM entries WHERE number = ?", [row["number"]])
                found.append(Sighting(**row, excerpt=_excerpt(read.fetchone()[0], wanted[0])))
    return found, None


def tidy(db: Db, pages: int) -> bool:
    """Merge some of the index, which is when deleted entries leave it. True if there is more."""
    if not is_in_use(db):
        return False
    before = db.total_changes
    db.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", [-pages])
    return db.total_changes - before > 1
