"""The settings groups and the secrets beside them, as rules over the two documents."""

import hmac
import os
from collections.abc import Collection, Iterator

import orjson
from attrs import Factory, field, fields_dict, frozen
from attrs.validators import deep_iterable, max_len

from owners.common.shapes import Json, strict, structure
from owners.common.text import meant, squashed
from owners.settings import cache_policies, mcp, providers, rules
from owners.settings.mcp import Mcp, McpSecrets, Server
from owners.settings.policy import Approvals, Budget, Policy
from owners.settings.providers import Account, Providers, ProviderSecrets
from owners.settings.secrets import Grant

SETTINGS, CREDENTIALS = "settings.json", "creds.json"
Documents = dict[str, Json]
"""The contents of the two files, by name."""

ACCOUNTS_MAX = 200


@frozen
class Extensions:
    defaults: dict[str, bool] = Factory(dict)


@frozen
class Capabilities:
    preferences: dict[str, bool] = Factory(dict)


@frozen
class Models:
    raised_caps: dict[str, bool] = Factory(dict)


@frozen
class Ui:
    thinking: bool = True
    tools: bool = True
    dismissed_notices: list[str] = field(
        factory=list, validator=deep_iterable(rules.name, max_len(1000))
    )


@frozen
class Groups:
    providers: Providers = Factory(Providers)
    mcp: Mcp = Factory(Mcp)
    extensions: Extensions = Factory(Extensions)
    capabilities: Capabilities = Factory(Capabilities)
    models: Models = Factory(Models)
    ui: Ui = Factory(Ui)
    policy: Policy = Factory(Policy)
    """Not one of the protocol's groups, so it has a route of its own."""


GROUPS = ("providers", "mcp", "extensions", "capabilities", "models", "ui")


@frozen(repr=False)
class Secrets:
    providers: dict[str, ProviderSecrets] = Factory(dict)
    mcp: dict[str, McpSecrets] = Factory(dict)
    accounts: dict[str, Account] = field(factory=dict, validator=max_len(ACCOUNTS_MAX))


def _sections(document: Json, names: Collection[str]) -> Json:
    """Sections that are not ours are kept on disk, and otherwise ignored."""
    refuse_strays(document, names, fields_dict(Groups))
    return {name: document[name] for name in names if name in document}


def read_groups(document: Json) -> Groups:
    return structure(_sections(document, fields_dict(Groups)), Groups)


def read_secrets(document: Json) -> Secrets:
    return structure(_sections(document, fields_dict(Secrets)), Secrets)


@frozen(repr=False)
class Snapshot:
    """Both files at one moment."""

    groups: Groups
    secrets: Secrets
    signing_key: bytes

    def provider_secrets(self, name: str) -> ProviderSecrets:
        return self.secrets.providers.get(name) or ProviderSecrets()

    def mcp_secrets(self, name: str) -> McpSecrets:
        return self.secrets.mcp.get(name) or McpSecrets()

    def server(self, name: str) -> Server:
        """Raises a ValueError, safe to show, if the definition cannot be used as it stands."""
        definition = self.groups.mcp.definitions[name]
        return mcp.resolve(name, definition, self.mcp_secrets(name), os.environ)

    def grant(self, group: str, name: str) -> Grant:
        if group == "mcp":
            return mcp.grant(self.groups.mcp.definitions[name], self.mcp_secrets(name))
        profile = self.groups.providers.profiles[name]
        account = self.secrets.accounts.get(profile.account_id or "")
        return providers.grant(profile, self.provider_secrets(name), account)

    def secret_values(self) -> Iterator[str]:
        profiles = self.groups.providers.profiles
        for name in {*profiles, *self.secrets.providers}:
            yield from providers.secret_values(profiles.get(name), self.provider_secrets(name))
        for account in self.secrets.accounts.values():
            yield from account.secrets()
        definitions = self.groups.mcp.definitions
        for name in {*definitions, *self.secrets.mcp}:
            yield from mcp.secret_values(definitions.get(name), self.mcp_secrets(name), os.environ)

    def sign(self, state: object) -> str:
        """A revision of something that may hold secrets. Under a key, it gives none away."""
        encoded = orjson.dumps(state, strict.unstructure, orjson.OPT_SORT_KEYS)
        return hmac.new(self.signing_key, encoded, "sha256").hexdigest()[:32]

    def public(self, group: str) -> Json:
        """A group as a client reads it: secrets show only as present or not."""
        value: Json = strict.unstructure(getattr(self.groups, group))
        if group == "providers":
            for name, profile in value["profiles"].items():
                secrets = self.provider_secrets(name)
                profile |= providers.masked(profile)
                profile |= {"has_key": bool(secrets.api_key), "secret_presence": secrets.presence()}
        elif group == "mcp":
            for name, definition in value["definitions"].items():
                definition |= mcp.masked(definition)
                definition["secret_presence"] = self.mcp_secrets(name).presence()
        elif group == "models":
            value["cache_ttl_priors"] = cache_policies.priors()
        return value

    def revision(self, group: str) -> str:
        return self.sign([group, getattr(self.groups, group), getattr(self.secrets, group, None)])


# Telling another program's section of a settings file from one of ours that has gone astray.
#
# The first is kept and ignored. To ignore the second would run what its author meant to stop.


FOREIGN_PREFIX = "x-"

_IN_THE_POLICY = {
    **{name: f"policy.approvals.{name}" for name in fields_dict(Approvals)},
    **{name: f"policy.budget.{name}" for name in fields_dict(Budget)},
    **{name: f"policy.{name}" for name in fields_dict(Policy)},
}
_OF_OTHER_AGENTS = {
    "permissions": "policy.approvals",
    "approval_policy": "policy.approvals.mode",
    "auto_approve": "policy.approvals.mode",
    "require_approval": "policy.approvals.mode",
    "default_mode": "policy.approvals.mode",
    "ask": "policy.approvals.mode",
    "disallowed_tools": "policy.approvals.deny",
    "sandbox_mode": "policy.sandbox",
    "network": "policy.sandbox_network",
    "max_budget_usd": "policy.budget.usd",
    "budget_usd": "policy.budget.usd",
    "limits": "policy.budget",
    "max_turns": "policy.budget.steps",
}
_PLACES = {
    "policy": "policy",
    "policies": "policy",
    "disabled_tools": "mcp.definitions.NAME.disabled_tools",
    **_IN_THE_POLICY,
    **_OF_OTHER_AGENTS,
}
# Any program might have a field of one of these names.
_COMMON_WORDS = {
    *("mode", "default_mode", "tokens", "steps", "limits", "timeout_seconds", "network"),
    "notify_command",
}
_TELLING = {squashed(name): _PLACES[name] for name in _PLACES.keys() - _COMMON_WORDS}


def _keys(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (*key.split("."), *_keys(inner))


def _place_of(name: str, value: object, groups: Collection[str]) -> str | None:
    places = {group: group for group in groups} | _PLACES
    if ours := meant(name, places):
        return places[ours]
    inside = (_TELLING.get(squashed(key)) for key in _keys({name: value}))
    return max(filter(None, inside), key=len, default=None)


def refuse_strays(document: Json, known: Collection[str], groups: Collection[str]) -> None:
    """Raises ValueError for a section that is not `known`, but looks meant for settings.json."""
    for name, value in document.items():
        if name in known or name.startswith(FOREIGN_PREFIX):
            continue
        if place := _place_of(name, value, groups):
            first, *inner = place.split(".")
            nested = "".join(f'{{"{part}": ' for part in inner) + "..." + "}" * len(inner)
            raise ValueError(
                f'{name[:100]!r} would have no effect where it is. Its place is "{first}": '
                f"{nested}, at the top of settings.json. If it is another program's, begin its "
                f"name with {FOREIGN_PREFIX}"
            )
