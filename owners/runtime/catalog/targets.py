"""The one place where a provider profile becomes a target."""

from attrs import evolve

from owners.refusal import Refusal, invalid
from owners.runtime.providers.target import DEFAULT_ENDPOINTS, Protocol, Target
from owners.settings.groups import Snapshot
from owners.settings.providers import Profile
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
    target, model = _target(profile, profile_name, settings), model or profile.model
    return evolve(target, model=model, effort=effort, price=profile.prices.get(model))


def _target(profile: Profile, name: str, settings: Snapshot) -> Target:
    account = settings.secrets.accounts.get(profile.account_id or "")
    protocol: Protocol = "anthropic" if profile.extension == "anthropic" else profile.protocol
    return Target(
        profile=name,
        protocol=protocol,
        endpoint=profile.endpoint or (account and account.endpoint) or DEFAULT_ENDPOINTS[protocol],
        model=profile.model,
        image_edge=profile.image_edge,
        api_key=settings.api_key(name) if name and not account else None,
        account_id=profile.account_id if account else None,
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
    target = _target(unsaved, "", settings)
    if endpoint is not None:
        return target
    for name, profile in settings.groups.providers.profiles.items():
        saved = _target(profile, name, settings)
        if saved.endpoint == target.endpoint and (saved.api_key or saved.account_id):
            return evolve(target, api_key=saved.api_key, account_id=saved.account_id)
    return target
