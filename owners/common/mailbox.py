"""Request and reply between tasks: the only way into an owner."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NoReturn, TypeVar

import trio
from attrs import Factory, frozen

from owners.common.refusal import REFUSALS, Refusal

T = TypeVar("T")

QUEUED_MESSAGES_MAX = 64
BLOCKED_SENDERS_MAX = 1024
SEND_WAIT_SECONDS = 2.0


class Message(Generic[T]):
    """A frozen request whose reply is a T."""

    __slots__ = ()


Handler = Callable[[Message[Any]], Awaitable[object]]


class NotDelivered(Refusal):
    """The owner exited without seeing the message, so a successor may be sent it."""


class Promise(Generic[T]):
    """A reply that is yet to come. A handler returns one to leave slow work to a child."""

    def __init__(self) -> None:
        self._reply: tuple[T] | Exception | None = None
        self._kept = trio.Event()  # setting it never blocks, whether or not anyone still waits

    def refuse(self, error: Exception) -> None:
        self._reply = error
        self._kept.set()

    async def keep(self, work: Callable[[], Awaitable[T]]) -> None:
        """Reply with the work's result or refusal. A bug is answered too, and then propagates."""
        try:
            self._reply = (await work(),)
            self._kept.set()
        except REFUSALS as refusal:
            self.refuse(refusal)
        except BaseException:
            detail = "The work was cut short. Read the state, or retry by ID."
            self.refuse(Refusal("unavailable", "owner_unavailable", detail))
            raise

    async def wait(self) -> T:
        await self._kept.wait()
        if isinstance(self._reply, Exception):
            raise self._reply
        assert self._reply is not None
        (reply,) = self._reply
        return await reply.wait() if isinstance(reply, Promise) else reply


def in_child(nursery: trio.Nursery, work: Callable[[], Awaitable[T]]) -> Promise[T]:
    nursery.start_soon((promise := Promise[T]()).keep, work)
    return promise


@frozen
class _Envelope:
    message: Message[Any]
    reply: Promise[Any] = Factory(Promise)


class Mailbox:
    """Two bounded lanes into one task. Its own children's reports go ahead of its callers.

    The owner holds it in a `with` block, whose exit answers everyone who is still waiting.
    """

    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._reports = trio.open_memory_channel[_Envelope](QUEUED_MESSAGES_MAX)
        self._requests = trio.open_memory_channel[_Envelope](QUEUED_MESSAGES_MAX)
        self._stirred = trio.Event()

    async def ask(self, message: Message[T]) -> T:
        """Once the message is queued, cancelling ends only the wait, never the work."""
        return await self._exchange(self._requests[0], message, SEND_WAIT_SECONDS)

    async def report(self, message: Message[T]) -> T:
        """`ask`, for the owner's children. They are few, so they are never turned away."""
        return await self._exchange(self._reports[0], message, math.inf)

    def wake(self) -> None:
        """Make `handle_next` return, so that the owner looks at its flags."""
        self._stirred.set()

    async def _exchange(
        self, lane: trio.MemorySendChannel[_Envelope], message: Message[T], patience: float
    ) -> T:
        await trio.lowlevel.checkpoint_if_cancelled()
        envelope = _Envelope(message)
        try:
            try:
                lane.send_nowait(envelope)
            except trio.WouldBlock:
                await self._wait_for_room(lane, envelope, patience)
        except trio.BrokenResourceError:
            raise self._not_delivered() from None
        self.wake()
        reply: T = await envelope.reply.wait()
        return reply

    async def _wait_for_room(
        self, lane: trio.MemorySendChannel[_Envelope], envelope: _Envelope, patience: float
    ) -> None:
        if lane.statistics().tasks_waiting_send < BLOCKED_SENDERS_MAX:
            with trio.move_on_after(patience):
                return await lane.send(envelope)
        raise Refusal(
            "unavailable", "overloaded", f"The {self._owner} is overloaded. Retry shortly."
        )

    def _not_delivered(self) -> NotDelivered:
        return NotDelivered(
            "unavailable", "owner_unavailable", f"The {self._owner} has stopped. Retry."
        )

    def _take(self) -> _Envelope | None:
        for _, lane in (self._reports, self._requests):
            with suppress(trio.WouldBlock):
                return lane.receive_nowait()
        return None

    async def handle_next(self, handler: Handler, deadline: float = math.inf) -> bool:
        """Answer one message. False if the deadline or a wake came with no message."""
        await trio.lowlevel.checkpoint_if_cancelled()
        if (envelope := self._take()) is None:
            with trio.move_on_at(deadline):
                await self._stirred.wait()
            self._stirred = trio.Event()
            if (envelope := self._take()) is None:
                return False
        await envelope.reply.keep(partial(handler, envelope.message))
        return True

    async def serve(self, handler: Handler) -> NoReturn:
        with self:
            while True:
                await self.handle_next(handler)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        while envelope := self._take():
            envelope.reply.refuse(self._not_delivered())
        self._reports[1].close()
        self._requests[1].close()
