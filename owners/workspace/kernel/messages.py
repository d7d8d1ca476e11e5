"""What a kernel may say. It runs the model's code, so each line is bounded and checked."""

import base64
import json
from typing import Any, Literal

import cattrs
import trio
from attrs import field, frozen, validators

from owners.tools.declaration import Status
from owners.workspace.creche_kernel.calls import MESSAGE_BYTES_MAX

JOBS_LISTED_MAX = 100
BUILD_CHARS_MAX = 64
LOST_LISTED_MAX = 1000


@frozen
class Activity:
    kind: Literal["read", "search", "list", "run"]
    target: str


@frozen
class FileDiff:
    kind: Literal["diff"]
    path: str
    diff: str
    added: int
    removed: int


@frozen
class FileUnavailable:
    kind: Literal["unavailable"]
    path: str
    reason: str


@frozen
class Job:
    id: str
    pid: int
    command: str
    started_at: int  # Unix milliseconds


@frozen
class JobEnd:
    id: str
    exit: str  # How its shell ended.
    outlived_shell: bool  # Then nobody saw how its last process ended.
    tail: str
    log_path: str


@frozen
class Ready:
    type: Literal["ready"]
    build: str = field(validator=validators.max_len(BUILD_CHARS_MAX))


@frozen
class VenvChanged:
    """The workspace's .venv is newer than the Python that runs cells."""

    type: Literal["venv_changed"]


@frozen
class Carried:
    """The answer to an order to pack or unpack the namespace."""

    type: Literal["carried"]
    call: int
    failure: str | None = None
    python: Literal["none", "plain", "venv"] = "none"  # What had run the cells that were packed.
    lost: dict[str, str] = field(factory=dict, validator=validators.max_len(LOST_LISTED_MAX))


@frozen
class Result:
    type: Literal["result"]
    call: int
    status: Status
    output: str
    activity: Activity | None
    change: FileDiff | FileUnavailable | None
    left_state: bool
    fatal: str | None  # Why the kernel cannot go on after this call.


@frozen
class ImagePart:
    """The next bytes of the image that goes with a call's result."""

    type: Literal["image_part"]
    call: int
    data: bytes


@frozen
class Request:
    """A cell calls a tool."""

    type: Literal["request"]
    call: int
    request: int
    tool: str
    arguments: dict[str, Any]


@frozen
class Withdrawal:
    """A cell no longer waits for a tool that it called."""

    type: Literal["withdrawal"]
    call: int
    request: int


@frozen
class Jobs:
    type: Literal["jobs"]
    running: list[Job] = field(validator=validators.max_len(JOBS_LISTED_MAX))
    ended: JobEnd | None


@frozen
class JobSignalled:
    """A job's shell has just died as if of `kill`. The rest of the job may take longer."""

    type: Literal["job_signalled"]
    job: str


@frozen
class JobStopped:
    """The answer to an order to stop a job."""

    type: Literal["job_stopped"]
    job: str
    confirmed: bool


@frozen
class Fatal:
    type: Literal["fatal"]
    reason: str


Message = (
    Ready
    | Result
    | ImagePart
    | Request
    | Withdrawal
    | Jobs
    | JobSignalled
    | JobStopped
    | Fatal
    | VenvChanged
    | Carried
)

_converter = cattrs.Converter()
_converter.register_structure_hook(bytes, lambda text, _: base64.b64decode(text, validate=True))


class Garbled(Exception):
    """The kernel sent something that is no message."""


class MessageReader:
    def __init__(self, stream: trio.abc.ReceiveStream) -> None:
        self._stream = stream
        self._buffer = bytearray()

    async def receive(self) -> Message | None:
        """The next message, or None at the end of the stream."""
        await trio.lowlevel.checkpoint()
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if searched > MESSAGE_BYTES_MAX:
                raise Garbled
            if not (chunk := await self._stream.receive_some()):
                return None
            self._buffer += chunk
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        try:
            message: Message = _converter.structure(json.loads(line), Message)  # type: ignore[arg-type]
        except Exception as error:
            raise Garbled from error
        return message
