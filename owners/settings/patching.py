"""What a patch makes of the two documents.

A profile and an MCP definition are both entries: each has public fields in one document and secrets
in the other, under the same name. The rules that keep those secrets hold here, for every client.
"""

from attrs import evolve

from owners.common.shapes import Json, merge_patch, strict
from owners.settings import mcp, providers
from owners.settings.groups import (
    CREDENTIALS,
    SETTINGS,
    Documents,
    Snapshot,
    read_groups,
    read_secrets,
)
from owners.settings.secrets import made_secret, without_echoes

_COLLECTIONS = {"providers": "profiles", "mcp": "definitions"}


def reading(documents: Documents, earlier: Snapshot) -> Snapshot:
    public, secrets = read_groups(documents[SETTINGS]), read_secrets(documents[CREDENTIALS])
    return evolve(earlier, groups=public, secrets=secrets)


def _entries(settings: Snapshot, group: str) -> Json:
    entries: Json = getattr(getattr(settings.groups, group), _COLLECTIONS[group])
    return entries


def _noting(credentials: Json, group: str, name: str, given_for: str | None) -> Json:
    """With nothing to be for, an entry has no secrets left, and goes."""
    noted: Json = merge_patch(credentials, {group: {name: given_for and {"given_for": given_for}}})
    return noted


def with_grants_noted(credentials: Json, settings: Snapshot) -> Json:
    """creds.json, once it says what each secret that was written by hand is for."""
    for group in _COLLECTIONS:
        for name in _entries(settings, group):
            if (grant := settings.grant(group, name)).due != grant.given_for:
                credentials = _noting(credentials, group, name, grant.due)
    return credentials


def apply_patch(documents: Documents, before: Snapshot, group: str, patch: Json) -> Documents:
    """The complete replacement of each file that the patch touches. Raises ValueError."""
    if group not in _COLLECTIONS:
        return {SETTINGS: merge_patch(documents[SETTINGS], {group: patch})}
    collection = _COLLECTIONS[group]
    public: Json = {}
    given: Json = {}
    credentials = documents[CREDENTIALS]
    for name, entry in patch.get(collection, {}).items():
        # A new entry must not inherit the secrets of a namesake that was deleted by hand.
        if entry is None or name not in _entries(before, group):
            public[name], credentials = None, _noting(credentials, group, name, None)
        if entry is not None:
            given[name], public[name], secret = _split(before, group, name, entry)
            credentials = merge_patch(credentials, {group: {name: secret}})
    rest = {key: patch[key] for key in patch.keys() & {"default_profile"}}
    settings = merge_patch(documents[SETTINGS], {group: rest | {collection: public}})

    after = reading({SETTINGS: settings, CREDENTIALS: credentials}, before)
    for name, entry in given.items():
        grant = before.grant(group, name) if name in _entries(before, group) else None
        try:
            if group == "mcp":
                _check_definition(before, after, name, patch.get("allow_public_secrets", False))
            else:
                _check_profile(after, name)
            given_for = after.grant(group, name).patched(grant, entry)
        except ValueError as error:
            raise ValueError(f"in {name!r}, {error}") from None
        credentials = _noting(credentials, group, name, given_for)
    return {SETTINGS: settings, CREDENTIALS: credentials}


def _split(before: Snapshot, group: str, name: str, patch: Json) -> tuple[Json, Json, Json]:
    """What an entry's patch really gives, and then its parts for each file."""
    kind = mcp if group == "mcp" else providers
    old: Json = strict.unstructure(_entries(before, group).get(name, {}))
    secrets: Json = strict.unstructure(getattr(before.secrets, group).get(name, {})) if old else {}
    given = without_echoes(patch, old, kind.masked(old)) if old else patch
    public = dict(made_secret(given, kind.exposed(merge_patch(old, given)), secrets))
    secret = public.pop("secrets", {})
    if "api_key" in public:
        secret = secret | {"api_key": public.pop("api_key")}
    if group == "mcp" and not old:
        public = {"transport": "http" if patch.get("url") else "stdio"} | public
    return given, public, secret


def _check_profile(after: Snapshot, name: str) -> None:
    profile, secrets = after.groups.providers.profiles[name], after.provider_secrets(name)
    account = after.secrets.accounts.get(account_id := profile.account_id or "")
    if account_id and account is None:
        raise ValueError("the 'account_id' names no account; log in first")
    if account and not (profile.endpoint or account.endpoint):
        raise ValueError("the 'endpoint' that its account's token is for is missing")
    if account_id and secrets.api_key:
        raise ValueError("there are both a key and an account; null one of them")
    providers.require_one_source(profile, secrets)


def _check_definition(before: Snapshot, after: Snapshot, name: str, is_allowed: bool) -> None:
    old, new = before.groups.mcp.definitions.get(name), after.groups.mcp.definitions[name]
    mcp.require_one_source(new, after.mcp_secrets(name))
    mcp.require_clean_address(
        strict.unstructure(new), strict.unstructure(old), is_allowed=is_allowed
    )
