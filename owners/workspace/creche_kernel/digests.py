"""How content is named, by a kernel and by the checkpoints alike."""

from __future__ import annotations

from collections.abc import Iterator

CHUNK_BYTES = 1024 * 1024
DIGEST_CHARS = 32


def of_chunk(chunk: bytes) -> str:
    import hashlib  # Only now, since it loads all of OpenSSL.

    return hashlib.sha256(chunk).hexdigest()[:DIGEST_CHARS]


def chunks(content: bytes) -> Iterator[bytes]:
    return (content[at : at + CHUNK_BYTES] for at in range(0, len(content), CHUNK_BYTES))


def of_content(content: bytes) -> str:
    """Those of its chunks, end to end. So a log that grows is not stored anew."""
    return "".join(map(of_chunk, chunks(content)))


def split(digest: str) -> list[str]:
    return [digest[at : at + DIGEST_CHARS] for at in range(0, len(digest), DIGEST_CHARS)]
