"""From the bytes of a response to its frames, however the bytes were split.

This reads server-sent events, but more kindly than the standard does. Servers mislabel the
stream, leave off its last blank line, or ignore `stream` and send one JSON document.
"""

import json
from codecs import BOM_UTF8

from attrs import frozen

FRAME_BYTES_MAX = 8 * 2**20
DONE = "[DONE]"


class FrameTooLarge(Exception):
    pass


@frozen
class Frame:
    event: str
    data: str


def _is_whole(data: str) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return data.strip() == DONE
    return True


class Splitter:
    def __init__(self) -> None:
        self._unended = bytearray()
        self._after_cr = False
        self._event = b""
        self._data: list[bytes] = []
        self._data_bytes = 0
        self._is_bare_json: bool | None = None
        self._has_data = False

    @property
    def is_foreign(self) -> bool:
        """There was a body, but with no frame in it."""
        return self._is_bare_json is False and not self._has_data

    def feed(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        if chunk:
            rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = chunk.endswith(b"\r")
            for piece in rest.splitlines(keepends=True):
                if self._data_bytes + len(self._unended) + len(piece) > FRAME_BYTES_MAX:
                    raise FrameTooLarge
                if piece[-1] in b"\r\n":
                    frames += self._end_line(piece)
                else:
                    self._unended += piece
        return frames

    def close(self) -> list[Frame]:
        """The last frame, unless the stream was cut in the middle of it."""
        last = self._end_line(b"") + self._end_frame()
        return [frame for frame in last if _is_whole(frame.data)]

    def _end_line(self, end: bytes) -> list[Frame]:
        line = end.rstrip(b"\r\n")
        if self._unended:
            line, self._unended = bytes(self._unended) + line, bytearray()
        if self._is_bare_json is None and (line := line.removeprefix(BOM_UTF8).lstrip()):
            self._is_bare_json = line.startswith((b"{", b"["))
        if self._is_bare_json:
            return self._add(line) if line else []
        if not line:
            return self._end_frame()
        name, _, value = line.partition(b":")
        if name == b"data":
            return self._add(value.removeprefix(b" "))
        if name == b"error":  # llama.cpp's own field
            frames, self._event = self._end_frame(), name
            return frames + self._add(value)
        if name == b"event":
            frames, self._event = self._end_run_on(), value.strip()
            return frames
        return []

    def _add(self, data: bytes) -> list[Frame]:
        frames = self._end_run_on()
        self._data.append(data)
        self._data_bytes += len(data) + 1
        self._has_data = True
        return frames

    def _end_run_on(self) -> list[Frame]:
        """A line that is a whole document is a frame, though no blank line has followed it."""
        if len(self._data) == 1 and _is_whole(self._data[0].decode(errors="replace")):
            return self._end_frame()
        return []

    def _end_frame(self) -> list[Frame]:
        event, data = self._event, b"\n".join(self._data)
        self._event, self._data, self._data_bytes = b"", [], 0
        if not data.strip():
            return []
        return [Frame(event.decode(errors="replace"), data.decode(errors="replace"))]
