"""What a session's actor can be asked, and what its turn reports to it."""

from collections.abc import Collection, Mapping, Sequence

from attrs import frozen

from owners.common.mailbox import Message
from owners.common.pictures import Picture
from owners.common.refusal import Refusal
from owners.common.shapes import Json
from owners.session.live.feed import Feed
from owners.session.live.state import Output
from owners.session.records.inputs import Cancellation
from owners.session.records.journal import Ending
from owners.session.records.submissions import Intake
from owners.settings.providers import Providers
from owners.workspace.kernel.handle import Kernel
from owners.workspace.kernel.upgrade import Upgrade
from store.rows import Reason
from store.tables.approvals import Approval
from store.tables.conversation import Entry, Refused, Session, Usage
from store.tables.operations import Pause, Receipt, Waiting
from store.tables.requests import Quota, Request


@frozen
class Snapshot:
    """A session at one cursor. Its history is whatever lies below `session.high_water`."""

    session: Session
    waiting: Sequence[Waiting]
    summary: Json
    output: Sequence[Output]
    kernel: Json
    is_moving: bool
    outstanding: bool
    feed: Feed
    sequence: int


@frozen
class Interruption:
    requested: bool
    cancelled_input_ids: Sequence[str]


@frozen
class Capture(Message[Snapshot]):
    pass


@frozen
class Admit(Message[Receipt]):
    input_id: str
    intake: Intake
    obstacle: Refusal | None


@frozen
class CancelInput(Message[tuple[Receipt, Cancellation]]):
    input_id: str


@frozen
class Interrupt(Message[Interruption]):
    run_id: str | None
    through_input_order: int


@frozen
class Recall(Message[None]):
    """The parent takes back all the work that it gave, and expects no result."""


@frozen
class Edit(Message[None]):
    etag: str
    patch: Json
    providers: Providers


@frozen
class Reserve(Message[None]):
    """Start no turn until `Actor.release`. Refused if the ETag is stale or the session busy."""

    etag: str


@frozen
class Arrival:
    applied: bool
    warning: Reason | None = None


@frozen
class FollowMove(Message[Arrival]):
    """Answered once the kernel has left the old workspace, or at once if a turn still needs it."""


@frozen
class Compacted:
    strategy: str | None
    observation: Json | None
    failure: Reason | None


@frozen
class Compact(Message[Compacted]):
    strategy: str | None


@frozen
class Reloaded:
    revision: str | None
    """Of what is loaded now: the old composition, if this failed."""
    warnings: Sequence[Reason]
    failure: Reason | None = None


@frozen
class Reload(Message[Reloaded]):
    pass


@frozen
class UpgradeKernel(Message[Upgrade]):
    pass


@frozen(repr=False)
class SetEnvironment(Message[None]):
    variables: Mapping[str, str]


@frozen
class LendKernel(Message[Kernel]):
    pass


# From the actor's children. Writes to the transcript are answered with the entries as stored.


@frozen
class Consume(Message[Sequence[Entry]]):
    notes: Sequence[Entry]
    already_read: Collection[str]


@frozen
class RecordRequest(Message[None]):
    request: Request
    usage: Usage | None
    quota: Sequence[Quota]
    refused: Refused | None = None
    """Set if it succeeded only once something in the transcript had been left out."""


@frozen
class RecordReply(Message[Sequence[Entry]]):
    """A reply that calls tools. It shares a sync with the record of its request."""

    reply: Sequence[Entry]
    request: RecordRequest


@frozen
class RecordCompaction(Message[Sequence[Entry]]):
    entry: Entry
    observation: Json


@frozen
class RecordNote(Message[None]):
    note: Entry


@frozen
class CommitEdit(Message[None]):
    """The composition that the edit selects has been built."""

    edit: Edit


@frozen
class SetPause(Message[None]):
    pause: Pause | None


@frozen
class RequestApproval(Message[None]):
    approval: Approval


@frozen
class SettleApproval(Message[Approval]):
    approval_id: str


@frozen
class Suspend(Message[None]):
    """The daemon is stopping. The paused turn stays open, for the next one to take up."""


@frozen
class RecordResult(Message[Sequence[Entry]]):
    result: Entry
    pictures: Sequence[Picture]


@frozen
class Blocked(Message[None]):
    """The turn could not be prepared, and has consumed nothing."""

    reason: Reason


@frozen
class End(Message[None]):
    ending: Ending


@frozen
class Moved(Message[None]):
    """The old kernel has gone, for the move that had this revision."""

    workspace_revision: int
