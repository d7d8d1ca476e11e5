"""Telling images by their bytes, and handing them to the daemon, which decodes them."""

from __future__ import annotations

import base64
import re
import threading
from typing import BinaryIO

from .calls import Call, Refusal, Result
from .wire import Wire

IMAGE_BYTES_MAX = 20 * 1024 * 1024
PART_BYTES_MAX = 192 * 1024  # A whole image would not fit in a message.

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
FORMATS = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "GIF": rb"GIF8[79]a.*\x00",  # Text can start with these letters too.
    "WebP": rb"RIFF....WEBP",
}
IMPOSTORS = {
    "nothing": rb"\Z",
    "a PDF": rb"%PDF-",
    "other binary data": rb".*\x00",
    "a Git LFS pointer": rb"version https://git-lfs",
    "HTML": rb"(?i)(?:(?!<svg).)*<(?:!doctype html|html|head|body)\b",
    "SVG": rb"(?i).*<svg\b",
}


def image_format(start: bytes) -> str | None:
    return _recognise(FORMATS, start)


def describe_impostor(start: bytes) -> str:
    """What a file that is no image seems to hold."""
    return _recognise(IMPOSTORS, start) or "text"


def _recognise(patterns: dict[str, bytes], start: bytes) -> str | None:
    found = (name for name, pattern in patterns.items() if re.match(pattern, start, re.DOTALL))
    return next(found, None)


class Images:
    def __init__(self, daemon: Wire) -> None:
        self._daemon = daemon
        self._turn = threading.Lock()  # So that many reads at once take the memory of one.

    def send(self, call: Call, file: BinaryIO, path: str, kind: str) -> Result:
        if not call.wait(lambda seconds: self._turn.acquire(timeout=seconds)):
            return call.cut_short()
        try:
            data = file.read(IMAGE_BYTES_MAX + 1)
            if len(data) > IMAGE_BYTES_MAX:
                raise Refusal(
                    f"{path} is a {kind} image of more than {IMAGE_BYTES_MAX // 2**20} MiB, "
                    "which is the limit. Make a smaller copy and `read` that."
                )
            for start in range(0, len(data), PART_BYTES_MAX):
                if call.over:
                    return call.cut_short()
                part = base64.b64encode(data[start : start + PART_BYTES_MAX]).decode()
                self._daemon.send({"type": "image_part", "call": call.id, "data": part})
        finally:
            self._turn.release()
        summary = f"[{kind} image, {len(data)} bytes: {' '.join(path.splitlines())}]"
        return Result("ok", summary, {"kind": "read", "target": path})
