"""Policies, work items, jobs and hooks: documents that are listed in pages and edited by ETag."""

from collections.abc import Callable

from attrs import Factory, frozen

from daemon.client.decoding import Json, decode
from daemon.client.editing import ATTEMPTS_MAX, holds
from daemon.client.errors import ClientError, Refused, Unavailable
from daemon.client.link import Backoff, Link
from daemon.client.transport import Request


@frozen
class Valued:
    """A document together with its validator, as lists and changes give it."""

    value: Json


@frozen
class Change:
    resource: Valued
    secret: str | None = None


def post(link: Link, request: Request, if_in_doubt: str) -> Change:
    """Sent once, since a second could take effect too."""
    try:
        return link.ask(request, Change)
    except Unavailable as error:
        raise Unavailable(f"{error}\nIt may or may not have been done. {if_in_doubt}") from None


@frozen
class Resource:
    link: Link
    path: str
    query: Json = Factory(dict)

    def read(self) -> tuple[Json, str]:
        return self.link.read_with_etag(self.path, self.query)

    def edit(self, decide: Callable[[Json], Json]) -> Json:
        """Save the patch that `decide` makes of the document as it stands, and return the result.

        After a lost reply it is sent again only under the same ETag, so it applies once at most.
        """
        backoff = Backoff(self.link.when_delayed)
        current, etag = self.read()
        doubt = None
        for _ in range(ATTEMPTS_MAX):
            patch, seen = decide(current), etag
            try:
                body = self._send("PATCH", etag, patch)
                return decode(body, Change).resource.value if "resource" in body else body
            except Refused as refusal:
                if refusal.status != 412:
                    raise
            except Unavailable as error:
                doubt = Unavailable(f"{error} The change may or may not have been saved.")
                backoff.wait_or_raise(doubt)
            current, etag = self.read()
            if doubt and etag != seen:
                if holds(current, patch):
                    return current
                raise doubt
        raise doubt or ClientError("Someone else keeps changing it. Try again.")

    def delete(self) -> Json:
        """Returns the document as it last was."""
        backoff = Backoff(self.link.when_delayed)
        last = None
        for _ in range(ATTEMPTS_MAX):
            try:
                last, etag = self.read()
                self._send("DELETE", etag)
                return last
            except Refused as refusal:
                if refusal.status == 404 and last:
                    return last
                if refusal.status != 412:
                    raise
            except Unavailable as error:
                backoff.wait_or_raise(error)
        raise ClientError(f"The removal was not confirmed in {ATTEMPTS_MAX} tries. Try again.")

    def _send(self, method: str, etag: str, body: Json | None = None) -> Json:
        return self.link.send(Request(method, self.path, self.query, body, {"If-Match": etag})).body
