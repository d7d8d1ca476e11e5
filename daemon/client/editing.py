"""Changing a settings group, while others change it too and replies go missing."""

from collections.abc import Callable

from daemon.client.api import Client
from daemon.client.decoding import Json
from daemon.client.errors import ClientError, Refused, Unavailable
from daemon.client.link import Backoff
from daemon.client.shapes import Application

ATTEMPTS_MAX = 10

_WRITE_ONLY = ("api_key", "secrets", "validate_connection", "allow_public_secrets")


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


def edit(client: Client, group: str, decide: Callable[[Json], Json | None]) -> Application | None:
    """Save the patch that `decide` makes of the group as it stands. None if it makes none.

    A patch is only ever sent under the ETag of the reading that it was decided on.
    """
    backoff = Backoff(client.link.when_delayed)
    in_doubt: list[Json] = []
    for _ in range(ATTEMPTS_MAX):
        current, etag = client.settings(group)
        if any(shows(current, patch) for patch in in_doubt):
            return Application(composition_changed=group == "mcp", warnings=[])
        if (patch := decide(current)) is None:
            return None
        try:
            return client.patch_settings(group, patch, etag)
        except Refused as refusal:
            if refusal.status != 412:
                raise
        except Unavailable as error:
            if not shows(current, patch):  # no reading can confirm a change of secrets alone
                in_doubt.append(patch)
            doubt = f"{error} The change may or may not have been saved."
            backoff.wait_or_raise(Unavailable(doubt, error.retry_after_seconds))
    raise ClientError(
        f"The change was not confirmed in {ATTEMPTS_MAX} tries. List the settings, and try again."
    )
