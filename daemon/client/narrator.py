"""A session told once, for a reader that cannot take anything back, such as a scrolling terminal.

The daemon sends words twice: as they stream, and again in the stored entry. A reset may repeat
both, or skip entries. Here every word comes out once, and so does every entry, in full.
"""

from collections.abc import Iterator
from io import StringIO
from itertools import takewhile

from attrs import Factory, frozen

from daemon.client.api import Client
from daemon.client.decoding import decode
from daemon.client.entries import Entry
from daemon.client.events import Committed, Event, Message, Reset, Retry, Text, Thinking
from daemon.client.shapes import Session, Voice

_VOICES: dict[str, Voice] = {"assistant": "text", "thinking": "thinking"}


@frozen
class Words:
    """More of a message, to add to what came before under the same ID."""

    run_id: str | None
    message_id: str
    voice: Voice
    text: str


Told = Words | Entry | Event
"""An entry follows its words. Events that carry neither are passed on as they are."""


@frozen
class _Draft:
    voice: Voice
    told: StringIO = Factory(StringIO)


class Narrator:
    def __init__(self, client: Client, since: Session) -> None:
        self._client, self._session_id = client, since.id
        self._high_water = since.history.high_water
        self._entries_told: set[str] = set()
        """Those above the high-water mark."""
        self._drafts: dict[str, _Draft] = {}

    def tell(self, event: Event) -> Iterator[Told]:
        match event:
            case Text(run_id, message_id, text):
                yield from self._words(Words(run_id, message_id, "text", text))
            case Thinking(run_id, message_id, text):
                yield from self._words(Words(run_id, message_id, "thinking", text))
            case Message(entry):
                yield from self._entry(entry)
            case Committed(high_water, replaced, replaces_all):
                self._keep_drafts(set() if replaces_all else self._drafts.keys() - replaced)
                self._advance(high_water)
            case Retry():
                self._drafts.clear()
                yield event
            case Reset(snapshot):
                yield from self._catch_up(snapshot)
                yield event
            case _:
                yield event

    def _keep_drafts(self, message_ids: set[str]) -> None:
        self._drafts = {id: draft for id, draft in self._drafts.items() if id in message_ids}

    def _advance(self, high_water: int) -> None:
        self._high_water = max(self._high_water, high_water)
        self._entries_told.clear()

    def _words(self, words: Words) -> Iterator[Words]:
        if words.text:
            self._drafts.setdefault(words.message_id, _Draft(words.voice)).told.write(words.text)
            yield words

    def _entry(self, entry: Entry) -> Iterator[Told]:
        if entry.id in self._entries_told or entry.position <= self._high_water:
            return
        entry = self._client.whole(self._session_id, entry)
        if voice := _VOICES.get(entry.kind):
            message_id, told = self._take_draft(voice, entry.text) or (entry.id, "")
            if rest := entry.text.removeprefix(told):
                yield Words(entry.turn_id, message_id, voice, rest)
        yield entry
        self._entries_told.add(entry.id)

    def _take_draft(self, voice: Voice, text: str) -> tuple[str, str] | None:
        """An entry does not name the message that it stores, but it begins with its words."""
        for message_id, draft in self._drafts.items():
            told = draft.told.getvalue()
            if draft.voice == voice and told.strip() and text.startswith(told):
                del self._drafts[message_id]
                return message_id, told
        return None

    def _catch_up(self, snapshot: Session) -> Iterator[Told]:
        high_water = snapshot.history.high_water
        if high_water > self._high_water:
            documents = self._client.history(self._session_id, "after", self._high_water)
            missed = (decode(document, Entry) for document in documents)
            for entry in takewhile(lambda entry: entry.position <= high_water, missed):
                yield from self._entry(entry)
            self._advance(high_water)
        self._keep_drafts({output.message_id for output in snapshot.active_output})
        for output in snapshot.active_output:
            draft = self._drafts.get(output.message_id)
            rest = (output.text or "")[draft.told.tell() if draft else 0 :]
            yield from self._words(Words(output.run_id, output.message_id, output.kind, rest))
