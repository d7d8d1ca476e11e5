"""A transcript as the API's own documents, for those who must lose none of their fields."""

from base64 import b64encode
from collections.abc import Iterator

from daemon.client.api import Client, session_path
from daemon.client.decoding import Json, decode, parse
from daemon.client.entries import Entry
from daemon.client.errors import ProtocolError


def last_checkpoint(client: Client, session_id: str, through: int) -> tuple[int, str] | None:
    """The position and ID of the last place, up to that position, where a fork can end."""
    for document in client.history(session_id, "before", through + 1):
        if checkpoint_id := document.get("checkpoint_id"):
            return decode(document, Entry).position, checkpoint_id
    return None


def whole_entries(
    client: Client, session_id: str, through: int, *, with_images: bool
) -> Iterator[Json]:
    """With nothing shortened. `with_images` gives each image its bytes, as base64 in `data`."""
    for document in client.history(session_id, "after", 0):
        if (entry := decode(document, Entry)).position > through:
            return
        images = [part["image"] for part in document["content"] if part["kind"] == "image"]
        if not entry.content_complete or (images and with_images):
            fields = client.content(session_path(session_id, "history", entry.id))
            for image in images if with_images else ():
                if (data := fields.get(image.pop("reference")["field"])) is None:
                    raise ProtocolError("an entry's content lacks its image")
                image["data"] = b64encode(data).decode()
            if not entry.content_complete:
                document = _completed(document, entry.completed_by(fields), fields)
        yield document


def _completed(document: Json, whole: Entry, fields: dict[str, bytes]) -> Json:
    first: Json = {"kind": "text", "text": whole.text}
    if "arguments" in fields:
        first = {"kind": "json", "field": "arguments", "value": whole.value("arguments")}
    content = [first, *(part for part in document["content"] if part["kind"] in ("json", "image"))]
    if "trace" in fields:
        content.append({"kind": "trace", "trace": parse(fields["trace"])})
    return document | {"content": content, "content_complete": True}
