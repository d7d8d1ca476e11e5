"""`creche provider add`."""

import os
from shlex import quote

import click
from attrs import evolve, frozen

from daemon.cli import asking
from daemon.cli.endpoint import ANTHROPIC, BASE_URL, KEY, OPENAI, Endpoint, some
from daemon.cli.providers import accounts
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.auth import Auth
from daemon.client.decoding import Json, decode
from daemon.client.editing import edit
from daemon.client.errors import ClientError, Refused
from daemon.client.shapes import Profile, Providers

PROTOCOLS = {
    "chat": {"extension": "openai", "protocol": "chat_completions"},
    "responses": {"extension": "openai", "protocol": "responses"},
    "anthropic": {"extension": "anthropic"},
}


@frozen
class Service:
    url: str
    protocol: str
    model: str
    key_variable: str


SERVICES = {
    "openai": Service(OPENAI.url, "responses", OPENAI.model, "OPENAI_API_KEY"),
    "anthropic": Service(ANTHROPIC.url, "anthropic", ANTHROPIC.model, "ANTHROPIC_API_KEY"),
    "openrouter": Service(
        "https://openrouter.ai/api/v1", "chat", "openrouter/auto", "OPENROUTER_API_KEY"
    ),
}


def endpoint_of(profile: Profile) -> str:
    return profile.endpoint or SERVICES[profile.extension].url


def base_url(given: str) -> str:
    if service := SERVICES.get(given.lower()):
        return service.url
    if not BASE_URL.fullmatch(given := given.strip()):
        raise ClientError(  # which is not quoted, as it may hold a password
            "The endpoint must be a URL such as http://127.0.0.1:8080/v1, with no password, "
            f"query or fragment, or one of {', '.join(SERVICES)}."
        )
    return given.rstrip("/")


def _service_at(url: str) -> Service | None:
    return next((s for s in SERVICES.values() if s.url in (url, f"{url}/v1")), None)


@frozen
class Addition:
    name: str
    endpoint: str | None = None
    protocol: str | None = None
    model: str | None = None
    key_stdin: bool = False
    key_env: str | None = None
    account: str | None = None
    no_key: bool = False
    use: bool = False
    update: bool = False

    def __attrs_post_init__(self) -> None:
        if not self.name.strip():
            raise click.UsageError("The profile's name is empty.")
        given = (self.key_stdin, self.key_env is not None, self.account is not None, self.no_key)
        if sum(given) > 1:
            raise click.UsageError("Give one of --key-stdin, --key-env, --account and --no-key.")

    def carry_out(self, client: Client, screen: Screen) -> None:
        screen.report(*self.save(client, screen))

    def save(self, client: Client, screen: Screen) -> list[str]:
        """Returns what to tell the user."""
        old = client.providers()[0].profiles.get(self.name)
        if old and not self.update:
            raise ClientError(
                f"There is a profile named {self.name!r}. Add --update to change it, "
                "or choose another name."
            )
        wish = self._with_account(client)
        fields = wish._changes(screen, old) if old else wish._new(screen)

        def decide(group: Json) -> Json:
            providers = decode(group, Providers)
            if providers.profiles.get(self.name) != old:
                raise ClientError(f"Someone else has just changed {self.name!r}. Try again.")
            is_default = self.use or providers.default_profile is None
            default = {"default_profile": self.name} if is_default else {}
            return {"profiles": {self.name: fields}, **default}

        try:
            edit(client, "providers", decide)
        except Refused as refusal:
            if not (old and "endpoint" in fields and refusal.status == 400):
                raise
            raise ClientError(
                f"{refusal}\nA new endpoint takes --key-stdin, --key-env, --account or --no-key. "
                "Take any secret extra off first, with `creche provider extra --remove`."
            ) from None
        return self._summary(client.providers()[0])

    def _with_account(self, client: Client) -> "Addition":
        if self.account is None:
            return self
        account = accounts.find(Auth(client.link), self.account)
        return evolve(self, account=account.id, endpoint=self.endpoint or account.endpoint)

    def _new(self, screen: Screen) -> Json:
        given = self.endpoint or (self.name if self.name.lower() in SERVICES else None)
        if not given and asking.is_interactive():
            given = asking.ask(screen, "The API's base URL, such as http://127.0.0.1:8080/v1")
        if not given:
            raise ClientError(f"Give --endpoint: a base URL, or one of {', '.join(SERVICES)}.")
        service = _service_at(url := base_url(given))
        wire = PROTOCOLS[self.protocol or (service.protocol if service else "chat")]
        access = self._access(screen) or self._unprompted_access(screen, service)
        vendor = ANTHROPIC if wire["extension"] == "anthropic" else OPENAI
        endpoint = Endpoint(vendor, service.url if service else url, access["api_key"], None)
        model = self.model or (service.model if service else _choose_model(endpoint, screen))
        return {**wire, **access, "endpoint": endpoint.base, "model": model}

    def _changes(self, screen: Screen, old: Profile) -> Json:
        changes = self._access(screen) or {}
        if self.endpoint:
            url = base_url(self.endpoint)
            service = _service_at(url)
            changes |= PROTOCOLS[service.protocol] if service and not self.protocol else {}
            changes["endpoint"] = service.url if service else url
        changes |= PROTOCOLS[self.protocol] if self.protocol else {}
        if (extension := changes.get("extension", old.extension)) != old.extension:
            changes.setdefault("endpoint", endpoint_of(old))  # or it would change vendors
        if extension == "anthropic" and "endpoint" in changes:
            changes["endpoint"] = ANTHROPIC.base(changes["endpoint"])
        return changes | ({"model": self.model} if self.model else {})

    def _access(self, screen: Screen) -> Json | None:
        """The key or the account, if an option names either."""
        if self.account is not None:
            return {"api_key": None, "account_id": self.account}
        if self.key_env is not None:
            return _key(asking.from_variable(self.key_env))
        if self.key_stdin:
            return _key(asking.ask_secret(screen, "API key"))
        return _key(None) if self.no_key else None

    def _unprompted_access(self, screen: Screen, service: Service | None) -> Json:
        """A variable's key goes only to its own service, and not if it is meant for another URL."""
        if service:
            variable = service.key_variable
            is_diverted = os.environ.get(variable.replace("API_KEY", "BASE_URL"))
            if not is_diverted and (key := os.environ.get(variable, "").strip()):
                screen.note(f"Using the key in {variable}.")
                return _key(key)
        if not asking.is_interactive():
            if service:
                raise ClientError(f"{service.url} needs a key. Give --key-stdin or --key-env.")
            return _key(None)
        if service:
            return _key(asking.ask_secret(screen, "API key"))
        return _key(asking.ask(screen, "API key, or Enter for none", is_secret=True) or None)

    def _summary(self, providers: Providers) -> list[str]:
        if (profile := providers.profiles.get(self.name)) is None:
            return [f"Saved {self.name!r}, and someone else has removed it since."]
        saved = f"{profile.model} at {endpoint_of(profile)}, with {access_of(profile)}"
        if providers.default_profile == self.name:
            advice = 'It is the default. Try: creche run "say hello"'
        else:
            advice = f"To make it the default: creche provider use {quote(self.name)}"
        return [f"Saved the profile {self.name!r}: {saved}.", advice]


def access_of(profile: Profile) -> str:
    if profile.account_id:
        return f"account {profile.account_id}"
    return "a key" if profile.has_key else "no key"


def _key(key: str | None) -> Json:
    if key and not KEY.fullmatch(key):
        raise ClientError("The key must be printable ASCII, with no space in it.")
    return {"api_key": key, "account_id": None}


def _choose_model(endpoint: Endpoint, screen: Screen) -> str:
    screen.hint(f"Asking {endpoint.base} for its models…")
    try:
        if len(models := endpoint.models()) == 1:
            return models[0]
        problem = f"{endpoint.base} lists {len(models)} models.{some(models)}"
    except ClientError as error:
        problem = f"{error}\nThe endpoint usually ends in /v1."
    if asking.is_interactive():
        screen.line(problem)
        if model := asking.ask(screen, "Model"):
            return model
        raise ClientError("No model was named, so nothing was saved.")
    raise ClientError(f"{problem}\nName the model with -m.")
