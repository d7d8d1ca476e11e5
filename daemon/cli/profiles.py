"""This shell's provider variables: they make the first profile, and then count no more."""

from itertools import chain, count
from shlex import quote

from daemon.cli.advice import update_command
from daemon.cli.endpoint import VENDORS, Endpoint
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.decoding import Json
from daemon.client.errors import ClientError, Refused, Unavailable
from daemon.client.shapes import Profile, Providers
from daemon.home import Home

SAVE_ATTEMPTS_MAX = 3

HOW_TO_BEGIN = """\
No model is set up yet. Do one of these, and then `creche run`:

  creche provider add openai            asks for your key; so does `anthropic`
  creche provider add local --endpoint http://127.0.0.1:8080/v1
  creche login openrouter --profile openrouter
  export OPENAI_API_KEY=sk-...          or ANTHROPIC_API_KEY, or OPENAI_BASE_URL

`creche login --list` has the other ways to sign in, such as a company's gateway.
With no key, in creche's source folder: scripts/local-model serves a small model on
this machine, and scripts/demo shows creche at work with nothing to set up."""


def no_default(providers: Providers) -> ClientError:
    if not providers.profiles:
        return ClientError(HOW_TO_BEGIN)
    choices = "".join(f"\n  creche provider use {quote(name)}" for name in providers.profiles)
    return ClientError(f"No profile is the default. Choose one:{choices}")


def free_name(providers: Providers, wanted: str) -> str:
    names = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
    return next(name for name in names if name not in providers.profiles)


class Profiles:
    def __init__(self, home: Home, screen: Screen, model: str | None) -> None:
        self._home, self._screen, self._model = home, screen, model
        self._endpoints = {v.extension: Endpoint.from_environment(v) for v in VENDORS}
        self._given = [endpoint for endpoint in self._endpoints.values() if endpoint.is_given]
        self._first: Json | None = None
        self.profile_model: str | None = None
        """Of the profile that this run uses."""

    def check_before_starting(self) -> None:
        """On a new home, fail now if there is no profile to be had, and so start no daemon."""
        if not (self._home.is_locked() or (self._home.root / "settings.json").exists()):
            self._first_profile()

    def ensure_default(self, client: Client) -> None:
        for attempt in count(1):
            providers, etag = client.providers()
            if providers.default_profile is not None:
                self.compare(providers, providers.default_profile)
                return
            if not self._given:
                raise no_default(providers)
            try:
                self._save(client, providers, etag)
                return
            except (Refused, Unavailable) as error:
                # Another run may have got there first, or our reply was lost: look again.
                is_final = isinstance(error, Refused) and error.status != 412
                if is_final or attempt == SAVE_ATTEMPTS_MAX:
                    raise

    def compare(self, providers: Providers, name: str | None) -> None:
        """Warn of variables that the user may expect to count, and that do not."""
        profile = providers.profiles.get(name or "")
        self.profile_model = profile.model if profile else None
        wanted = self._endpoints.get(profile.extension) if profile else None
        if name and profile and wanted and (ignored := self._differences(wanted, profile)):
            self._screen.warn(
                f"Using the saved profile {name!r} ({profile.endpoint or wanted.vendor.url}), "
                f"which differs from {' and '.join(ignored)}."
            )
            self._screen.note(
                "The variables are read only for the first profile. To change it:\n"
                f"  {update_command(name, '[--endpoint URL] [-m MODEL] [--key-env VARIABLE]')}"
            )

    def _differences(self, wanted: Endpoint, profile: Profile) -> list[str]:
        differs = {
            "BASE_URL": wanted.url and wanted.base != wanted.vendor.base(profile.endpoint),
            "MODEL": wanted.model not in (None, profile.model) and not self._model,
            # No key can be read back.
            "API_KEY": wanted.api_key and not (profile.has_key or profile.account_id),
        }
        return [wanted.vendor.variable(name) for name, is_so in differs.items() if is_so]

    def _first_profile(self) -> Json:
        if not self._given:
            raise ClientError(HOW_TO_BEGIN)
        self._first = self._first or self._given[0].profile(self._model)
        return self._first

    def _save(self, client: Client, providers: Providers, etag: str) -> None:
        profile = self._first_profile()
        vendor, *unused = (endpoint.vendor for endpoint in self._given)
        name = free_name(providers, vendor.extension)
        patch = {"default_profile": name, "profiles": {name: profile}}
        client.patch_settings("providers", patch, etag)
        self.profile_model = profile["model"]
        key = f"the key from {vendor.variable('API_KEY')}" if profile["api_key"] else "no key"
        self._screen.line(
            f"Made the profile {name!r}: {profile['model']} at {profile['endpoint']}, with {key}.\n"
            f"It is saved in {self._home.root / 'settings.json'}"
        )
        for other in unused:
            self._screen.line(
                f"The {vendor.variable('')} variables were used. "
                f"{other.variable('API_KEY')} is set too, and was not."
            )
