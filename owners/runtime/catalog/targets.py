"""The one place where a provider profile becomes a target."""

from contextlib import suppress

from attrs import evolve

from owners.refusal import Refusal, invalid
from owners.runtime.providers.target import Target
from owners.settings.accounts import Account
from owners.settings.groups import Snapshot
from owners.settings.providers import Profile, ProviderSecrets, secret_values
from owners.shapes import structure


def target_for(
    settings: Snapshot, profile_name: str, model: str | None = None, effort: str | None = None
) -> Target:
    """`model` defaults to the profile's. `effort` does not, since a session may have none."""
    if (profile := settings.groups.providers.profiles.get(profile_name)) is None:
        detail = f"The settings have no provider profile named {profile_name!r}. Add it."
        raise Refusal(409, "provider_unconfigured", detail)
    if profile.account_id and profile.account_id not in settings.secrets.accounts:
        detail = f"The account of the profile {profile_name!r} is gone. Run `creche login`."
        raise Refusal(409, "provider_unconfigured", detail)
    account = settings.secrets.accounts.get(profile.account_id or "")
    if account and not (profile.endpoint or account.endpoint):  # or a vendor would get the token
        detail = f"The profile {profile_name!r} needs the endpoint that its account is for."
        raise Refusal(409, "provider_unconfigured", detail)
    try:
        settings.grant("providers", profile_name).require_in_place()
    except ValueError as error:
        detail = f"In the profile {profile_name!r}, {error}."
        raise Refusal(409, "provider_unconfigured", detail) from None
    target = _target(profile, profile_name, settings.provider_secrets(profile_name), account)
    model = model or profile.model
    return evolve(target, model=model, effort=effort, price=profile.prices.get(model))


def _target(
    profile: Profile, name: str, secrets: ProviderSecrets, account: Account | None
) -> Target:
    return Target(
        profile=name,
        protocol=profile.spoken,
        endpoint=profile.url(account),
        model=profile.model,
        image_edge=profile.image_edge,
        api_key=None if account else secrets.api_key,
        account_id=profile.account_id,
        extras=profile.joined(secrets),
        secrets=tuple(secret_values(profile, secrets)),
        first_token_seconds=_seconds(profile.first_token_timeout_ms),
        silence_seconds=_seconds(profile.idle_timeout_ms),
    )


def _seconds(ms: int | None) -> float | None:
    return None if ms is None else ms / 1000


def unsaved_target(settings: Snapshot, provider: str, endpoint: str | None) -> Target:
    """For listing a provider's models without naming a profile.

    The provider's own endpoint gets the key of a profile that uses it. One that the caller names
    gets none, or a request could send any saved key anywhere.
    """
    try:
        unsaved = structure({"extension": provider, "endpoint": endpoint, "model": "-"}, Profile)
    except ValueError as error:
        raise invalid(f"Give provider=openai or anthropic, and a plain URL: {error}.") from None
    target = _target(unsaved, "", ProviderSecrets(), None)
    if endpoint is not None:
        return target
    for name in settings.groups.providers.profiles:
        with suppress(Refusal):
            saved = target_for(settings, name)
            if saved.endpoint == target.endpoint and saved.caller:
                return evolve(saved, profile="", protocol=target.protocol, image_edge=None)
    return target
