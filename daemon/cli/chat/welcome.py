"""The first run: choosing a provider."""

from collections.abc import Callable
from functools import partial

from daemon.cli import asking
from daemon.cli.endpoint import VENDORS, Endpoint
from daemon.cli.profiles import Profiles
from daemon.cli.providers import saved
from daemon.cli.providers.adding import Addition
from daemon.cli.providers.login import SignIn
from daemon.cli.screen import Screen
from daemon.client.api import Client
from daemon.client.errors import ClientError
from daemon.client.shapes import Providers

Way = Callable[[Client, Screen], object]


def ensure_provider(client: Client, profiles: Profiles, screen: Screen) -> None:
    if any(Endpoint.from_environment(vendor).is_given for vendor in VENDORS):
        profiles.check_before_starting()
        profiles.ensure_default(client)
        return
    while (providers := client.providers()[0]).default_profile is None:
        way = _choose(_ways(providers), screen)
        try:
            way(client, screen)
        except ClientError as error:
            screen.error(f"{error}\n")


def _add(name: str, client: Client, screen: Screen) -> None:
    screen.line(Addition(name, use=True).save(client, screen)[0])


def _sign_in(provider: str, profile: str, client: Client, screen: Screen) -> None:
    SignIn((provider,), profile=profile).carry_out(client, screen)


def _ways(providers: Providers) -> dict[str, Way]:
    ways: dict[str, Way] = {
        f"Your profile {name!r}: {profile.model}": partial(saved.use, name=name)
        for name, profile in providers.profiles.items()
    }
    new: list[tuple[str, str, Callable[[str, Client, Screen], None]]] = [
        ("OpenAI, with an API key", "openai", _add),
        ("Anthropic, with an API key", "anthropic", _add),
        ("OpenRouter, with an API key", "openrouter", _add),
        ("OpenRouter, in a browser", "openrouter", partial(_sign_in, "openrouter")),
        ("A local or compatible server", "local", _add),
        ("A company gateway, with OAuth", "gateway", partial(_sign_in, "oauth")),
    ]
    return ways | {
        label: partial(way, name) for label, name, way in new if name not in providers.profiles
    }


def _choose(ways: dict[str, Way], screen: Screen) -> Way:
    numbered = {str(number): way for number, way in enumerate(ways.values(), 1)}
    screen.line("Welcome to creche. Choose a provider:", "bold")
    screen.line("".join(f"\n  {n}  {label}" for n, label in enumerate(ways, 1)) + "\n")
    while (answer := asking.ask(screen, f"1 to {len(ways)}, or Enter to leave")) not in numbered:
        if not answer:
            raise ClientError("No provider was chosen. Run `creche` again when you have one.")
    return numbered[answer]
