"""The settings groups and the secrets beside them, as rules over the two documents."""

import hmac
import os
from collections.abc import Collection, Iterator

import orjson
from attrs import Factory, field, fields_dict, frozen
from attrs.validators import deep_iterable, max_len

from owners.common.shapes import Json, strict, structure
from owners.settings import cache_policies, mcp, providers, rules
from owners.settings.accounts import Account
from owners.settings.grants import Grant
from owners.settings.mcp import Mcp, McpSecrets, Server
from owners.settings.policy import Policy
from owners.settings.providers import Providers, ProviderSecrets
from owners.settings.strays import refuse_strays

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
