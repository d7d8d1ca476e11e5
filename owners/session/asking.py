"""Getting one reply from a model: preparing the request, trying again, and keeping the record."""

from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Literal

from attrs import Factory, define, evolve, frozen

from owners.identity import new_id
from owners.runtime.contexts import PreparedContext
from owners.runtime.owner import Prepared
from owners.runtime.providers import protocols
from owners.runtime.providers.events import Failure, Finished
from owners.runtime.providers.failures import retry_delay
from owners.runtime.providers.features import Feature
from owners.runtime.providers.projection import project
from owners.runtime.providers.protocols import Prompt
from owners.runtime.tools import Tool
from owners.session import window
from owners.session.accounting import Attempt
from owners.session.compaction import with_fewer_images
from owners.session.draft import Draft
from owners.session.messages import RecordRequest
from owners.session.run import Run
from owners.session.window import Fill
from owners.shapes import Json
from store import images
from store.conversation import Entry, Refused

UNKNOWN_MODELS_OUTPUT_TOKENS = 16384
"""For the one protocol that needs a cap even when we do not know the model's own."""

_IN_THE_TRANSCRIPT = {Feature.IMAGES, Feature.REASONING}


@frozen
class Question:
    kind: Literal["turn", "summarizer"]
    system: str
    tools: Sequence[Tool]
    entries: Sequence[Entry]
    output_tokens_max: int | None = None
    about_compaction: Json = Factory(dict)


@frozen
class Answer:
    result: Finished | Failure | None
    """None if it was interrupted."""
    draft: Draft | None = None
    was_cut: bool = False
    """The server seems to have read only part of the prompt."""
    unstored: RecordRequest | None = None
    """Set if, and only if, there are calls to run. It is to be stored together with them."""


@define
class Asker:
    run: Run
    prepared: Prepared
    _avoid: frozenset[str] = frozenset()
    """What this provider has refused in this run, and is not sent again."""

    def __attrs_post_init__(self) -> None:
        self._avoid = self.run.runtime.quirks.of(self.prepared.target)

    def learn_window(self, tokens: int) -> None:
        self.run.runtime.catalog.learn_window(self.prepared.target, tokens)
        facts = evolve(self.prepared.facts, context_tokens=tokens)
        self.prepared = evolve(self.prepared, facts=facts)

    def fill(self, question: Question) -> Fill:
        head = len(window.head_of(question.system, question.tools))
        rate = window.tokens_per_byte(self.run.live.session.usage, self.prepared.target.model)
        weight = head + window.weigh(self._sendable(question.entries))
        return Fill(head, weight, rate, self.prepared.facts.context_tokens)

    def output_cap(self, question: Question, fill: Fill) -> int | None:
        caps = filter(None, (question.output_tokens_max, self.prepared.facts.output_tokens_max))
        needs_one = self.prepared.target.protocol == "anthropic"
        return fill.output_cap(
            min(caps, default=UNKNOWN_MODELS_OUTPUT_TOKENS if needs_one else None)
        )

    def _refused_through(self) -> dict[str, int]:
        refused = self.run.live.session.refused
        return refused.through if refused and refused.by == self.prepared.target.identity else {}

    def _sendable(self, entries: Sequence[Entry]) -> list[Entry]:
        """Without the images and reasoning that this model cannot take, or has refused."""
        through, identity = self._refused_through(), self.prepared.target.identity
        is_blind, sendable = self.prepared.facts.accepts_images is False, []
        for entry in entries:
            if entry.detail.images and (
                is_blind or entry.position <= through.get(Feature.IMAGES, 0)
            ):
                entry = with_fewer_images(entry, 0)
            producer, is_void = (
                entry.detail.producer,
                entry.position <= through.get(Feature.REASONING, 0),
            )
            if producer and (is_void or producer != identity):
                entry = evolve(entry, detail=evolve(entry.detail, private=None, producer=None))
            sendable.append(entry)
        return sendable

    async def ask(self, question: Question) -> Answer:
        fill, failures, blamed = self.fill(question), 0, None
        prompt, request = await self._prepare(question, fill)
        for attempt in count(1):
            if self.run.stopping.is_set():
                return Answer(None)
            answer = await self._attempt(question, fill, prompt, request, blamed)
            if not isinstance(failure := answer.result, Failure):
                break
            delay = retry_delay(failure, failures := failures + 1)
            for feature in [feature for feature in failure.avoid if feature not in self._avoid]:
                refused, self._avoid = request, self._avoid | {feature}
                prompt, request = await self._prepare(question, fill)
                if request != refused:
                    delay, failures, blamed = 0, failures - 1, feature
                    break
                self._avoid -= {feature}  # it was not in the request, so it is not to blame
            if delay is None:
                break
            self.run.live.retrying(attempt + 1, failure.reason, delay)
            await self.run.sleep(delay)
        if blamed and isinstance(answer.result, Finished):
            self.run.runtime.quirks.remember(self.prepared.target, self._avoid)
        self._avoid -= _IN_THE_TRANSCRIPT  # newer ones get a chance of their own
        return answer

    async def _prepare(self, question: Question, fill: Fill) -> tuple[Prompt, Json]:
        target = self.prepared.target
        conversation = project(self._sendable(question.entries), target.identity, self._avoid)
        wanted, pictures = {image.id for message in conversation for image in message.images}, {}
        if wanted:
            pictures = await self.run.read(lambda db: {id: images.read(db, id) for id in wanted})
        prompt = Prompt(
            system=question.system,
            conversation=conversation,
            pictures=pictures,
            tools=question.tools,
            output_tokens_max=self.output_cap(question, fill),
        )
        if question.kind == "turn":
            self._publish(question, fill, prompt)
        return prompt, protocols.encode(target, prompt, self._avoid)

    def _publish(self, question: Question, fill: Fill, prompt: Prompt) -> None:
        runtime, live = self.run.runtime, self.run.live
        context = PreparedContext(
            new_id(),
            runtime.clock(),
            self.prepared.target,
            fill.window_tokens,
            question.about_compaction | {"estimated_input_tokens": fill.tokens},
            fill.weight,
            prompt.system,
            prompt.tools,
            prompt.conversation,
        )
        runtime.contexts.publish(live.session.id, context)
        live.invalidate("context")

    async def _attempt(
        self, question: Question, fill: Fill, prompt: Prompt, request: Json, blamed: str | None
    ) -> Answer:
        live, runtime, target = self.run.live, self.run.runtime, self.prepared.target
        if question.kind == "turn":
            draft, listen = live.begin_attempt({t.name: t.intent for t in prompt.tools}), live.hear
        else:  # a summary is not shown as it is written
            draft = Draft()
            listen = draft.add
        started_at = runtime.clock()
        attempt = partial(runtime.transport.attempt, target, request, listen)
        result = await self.run.unless_interrupted(attempt)
        live.flush(final=True)
        for block in draft.texts():
            block.release(final=True)
        attempted = Attempt(
            question.kind,
            self.run.id,
            target,
            question.entries,
            prompt,
            self._avoid,
            fill,
            started_at,
        )
        record = attempted.record(draft, result, runtime)
        if blamed in _IN_THE_TRANSCRIPT and isinstance(result, Finished):
            through = self._refused_through() | {str(blamed): live.session.high_water}
            record = evolve(record, refused=Refused(target.identity, through))
        was_cut = window.was_cut(question.entries, draft.tokens.prompt if draft.tokens else None)
        if question.kind == "turn" and isinstance(result, Finished) and any(draft.calls()):
            return Answer(result, draft, was_cut, record)
        await self.run.report(record)
        return Answer(result, draft, was_cut)
