"""Checking an image, and making a copy that providers accept."""

import hashlib
from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING, TypeVar

import trio
from attrs import frozen

from store.tables.conversation import Attachment
from store.tables.images import Blob, Image

T = TypeVar("T")

DECODING_THREADS_MAX = 2
_THREADS = trio.CapacityLimiter(DECODING_THREADS_MAX)

if TYPE_CHECKING:
    import PIL.Image

PIXELS_MAX = 64_000_000
# The strictest that a provider asks: Anthropic's, for a request with over 20 images.
SHOWN_EDGE_MAX = 2000
SHOWN_BYTES_MAX = 3_750_000  # 5 MB as base64

_MIME_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}


class BadImage(Exception):
    """Says what is wrong, as the end of a sentence about the image."""


@frozen
class Picture:
    original: Blob
    shown: Blob

    @property
    def attachment(self) -> Attachment:
        return Attachment(self.original.image, self.shown.image)


def _blob(data: bytes, kind: str, size: tuple[int, int]) -> Blob:
    return Blob(Image(hashlib.sha256(data).hexdigest(), _MIME_TYPES[kind], *size, len(data)), data)


def examine(data: bytes, edge_max: int | None) -> Picture:
    """The type comes from the bytes, whatever the image was called."""
    import PIL.Image  # only now: most daemons never see an image

    try:
        with PIL.Image.open(BytesIO(data), formats=list(_MIME_TYPES)) as image:
            if image.width * image.height > PIXELS_MAX:
                raise BadImage(f"has over {PIXELS_MAX:,} pixels. Scale it down")
            image.load()
            kind = image.format if image.format in _MIME_TYPES else "JPEG"  # a camera's MPO
            original = _blob(data, kind, image.size)
            edge_max = min(edge_max or SHOWN_EDGE_MAX, SHOWN_EDGE_MAX)
            fits = max(image.size) <= edge_max and len(data) <= SHOWN_BYTES_MAX
            if fits and not getattr(image, "is_animated", False):
                return Picture(original, original)
            return Picture(original, _shrink(image, kind, edge_max))
    except BadImage:
        raise
    except Exception:  # Pillow's decoders raise many kinds
        raise BadImage("is not a whole PNG, JPEG, GIF or WebP. Convert it to one") from None


def _shrink(source: "PIL.Image.Image", kind: str, edge: int) -> Blob:
    import PIL.Image
    import PIL.ImageOps

    upright = PIL.ImageOps.exif_transpose(source)
    if upright.mode.startswith("I"):  # 16-bit grey, which converting would clip to white
        upright = upright.point(lambda level: level / 256)
    upright = upright.convert("RGBA")
    kind = "JPEG" if kind == "JPEG" else "PNG"  # a screenshot's text is sharper as PNG
    while True:
        upright.thumbnail((edge, edge))
        flat = PIL.Image.new("RGB", upright.size, "white")
        flat.paste(upright, mask=upright)
        flat.save(saved := BytesIO(), kind, quality=85, compress_level=3)
        if saved.tell() <= SHOWN_BYTES_MAX:
            return _blob(saved.getvalue(), kind, flat.size)
        kind, edge = "JPEG", edge if kind == "PNG" else edge * 3 // 4


async def decode(work: Callable[[], T]) -> T:
    """Run work that takes much memory, such as `examine`, on one of a few threads."""
    return await trio.to_thread.run_sync(work, limiter=_THREADS)
