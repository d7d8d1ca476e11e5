"""Changing settings and other documents, while others change them too and replies go missing."""

from collections.abc import Callable

from attrs import Factory, frozen

from daemon.client.api import PROBE_SECONDS_MAX, Client
from daemon.client.decoding import Json, decode
from daemon.client.errors import ClientError, Refused, Unavailable
from daemon.client.link import Backoff, Link, Request
from daemon.client.shapes import Application

ATTEMPTS_MAX = 10

_WRITE_ONLY = (
    "api_key",
    "secrets",
    "validate_connection",
    "allow_public_secrets",
    "sandbox_env_values",
)


def holds(value: object, patch: object) -> bool:
    if isinstance(patch, dict):
        return isinstance(value, dict) and all(holds(value.get(k), v) for k, v in patch.items())
    return value == patch


def shows(group: Json, patch: Json) -> bool:
    """Whether the group reads as it would after the patch. Secrets cannot be compared."""
    visible = {key: value for key, value in patch.items() if key not in _WRITE_ONLY}
    for collection in visible.keys() & {"profiles", "definitions"}:
        visible[collection] = {
            name: entry and {key: entry[key] for key in entry if key not in _WRITE_ONLY}
            for name, entry in patch[collection].items()
        }
    return holds(group, visible)


def edit_settings(
    client: Client, group: str, decide: Callable[[Json], Json | None]
) -> Application | None:
    """Save the patch that `decide` makes of the group as it stands. None if it makes none.

    A patch is only ever sent under the ETag of the reading that it was decided on.
    """
    backoff = Backoff(client.link.when_delayed)
    query, seconds = {"group": group}, PROBE_SECONDS_MAX if group == "mcp" else 0
    in_doubt: list[Json] = []
    doubt = None
    for _ in range(ATTEMPTS_MAX):
        current, etag = client.link.read_with_etag("/settings", query)
        if any(shows(current, patch) for patch in in_doubt):
            return Application(composition_changed=group == "mcp", warnings=[])
        if (patch := decide(current)) is None:
            return None
        request = Request("PATCH", "/settings", query, patch, {"If-Match": etag}, seconds)
        try:
            return decode(client.link.send(request).body.get("application"), Application)
        except Refused as refusal:
            if refusal.status != 412:
                raise
        except Unavailable as error:
            if not shows(current, patch):  # no reading can confirm a change of secrets alone
                in_doubt.append(patch)
            why = f"{error} The change may or may not have been saved."
            backoff.wait_or_raise(doubt := Unavailable(why, error.retry_after_seconds))
    raise doubt or ClientError(
        f"The change was not confirmed in {ATTEMPTS_MAX} tries. List the settings, and try again."
    )


def hide_notice(client: Client, notice: str, *, undo: bool) -> None:
    def decide(group: Json) -> Json | None:
        dismissed = decode(group.get("dismissed_notices"), list[str])
        known = [*(each.id for each in client.link.notices), *dismissed]
        if notice not in known:
            others = ", ".join(known) or "none"
            raise ClientError(f"No notice is named {notice!r}. There are: {others}.")
        others_dismissed = [each for each in dismissed if each != notice]
        return {"dismissed_notices": others_dismissed + ([] if undo else [notice])}

    edit_settings(client, "ui", decide)


@frozen
class Valued:
    """A document together with its validator, as lists and changes give it."""

    value: Json


def value_of(change: Json) -> Json:
    return decode(change.get("resource"), Valued).value


def post(link: Link, request: Request, if_in_doubt: str) -> Json:
    """Sent once, since a second could take effect too."""
    try:
        return link.send(request).body
    except Unavailable as error:
        raise Unavailable(f"{error}\nIt may or may not have been done. {if_in_doubt}") from None


@frozen
class Resource:
    """A policy, a work item, a job or a hook."""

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
                return value_of(body) if "resource" in body else body
            except Refused as refusal:
                if refusal.status != 412:
                    raise
            except Unavailable as error:
                doubt = Unavailable(f"{error} The change may or may not have been saved.")
                backoff.wait_or_raise(doubt)
            current, etag = self.read()
            if doubt and etag != seen:
                if holds(current, {k: v for k, v in patch.items() if k not in _WRITE_ONLY}):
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
