"""`creche models`"""

import click
from attrs import frozen

from daemon.cli.commands import Command
from daemon.cli.commands.providers import require_profile
from daemon.cli.options import TEXT, json_option
from daemon.cli.profiles import no_default
from daemon.cli.render.screen import Screen
from daemon.client.api import Client
from daemon.client.decoding import decode
from daemon.client.errors import ClientError, Refused


@click.command(cls=Command)
@click.argument("profile", type=TEXT, required=False)
@json_option
def models(client: Client, screen: Screen, profile: str | None) -> None:
    """List the models at a profile's endpoint.

    Shows each one's window and price, where known. PROFILE defaults to the default one.

    \b
      creche models
      creche models openrouter | grep coder
    """
    providers = client.providers()
    if (name := profile or providers.default_profile) is None:
        raise no_default(providers)
    require_profile(providers, name)
    screen.hint("Asking for the models…")
    try:
        models = client.models(name)
    except Refused as refusal:
        # The daemon's last words are advice for a caller of the API.
        why = str(refusal).removesuffix(" Any ID works with model=.")
        raise ClientError(f"{why}\nCheck the endpoint and the key of {name!r}.") from None
    screen.json({"profile": name, "models": models})
    rows = (_row(decode(model, Model), providers.profiles[name].model) for model in models)
    screen.table(("  MODEL", "WINDOW", "OUTPUT", "$/M IN", "$/M OUT"), *rows)


@frozen
class Prices:
    input: float
    output: float


@frozen
class Model:
    id: str
    effective_context_tokens: int | None
    max_output_tokens: int | None
    prices: list[Prices] | None = None


def _row(model: Model, chosen: str) -> list[str]:
    limits = (model.effective_context_tokens, model.max_output_tokens)
    prices = (model.prices[0].input, model.prices[0].output) if model.prices else (None, None)
    return [
        f"{'*' if model.id == chosen else ' '} {model.id}",
        *("-" if tokens is None else f"{tokens:,}" for tokens in limits),
        *("-" if price is None else f"{price:g}" for price in prices),
    ]
