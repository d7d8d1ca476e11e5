"""The commands that give creche a model: `provider`, `models`, `login` and `logout`."""

from typing import Any

import click

from daemon.cli.declaring import FILLED, TEXT, json_option, perform_with_daemon

_name = click.argument("name", type=TEXT)
_endpoint = click.option(
    "--endpoint",
    type=TEXT,
    metavar="URL",
    help="The API's base URL, or one of openai, anthropic and openrouter.",
)
_protocol = click.option(
    "--protocol",
    type=click.Choice(["chat", "responses", "anthropic"], case_sensitive=False),
    help="Default: chat, except at OpenAI and Anthropic.",
)
_model = click.option("-m", "--model", type=TEXT, metavar="MODEL", help="For new sessions.")


@click.group()
def provider() -> None:
    """Add, list, choose and remove provider profiles.

    A profile is an endpoint, a model, and a key or an account. New sessions use the default one.

    \b
      creche provider add anthropic
      creche provider list
    """


@provider.command("add", context_settings={"allow_extra_args": True})
@_name
@_endpoint
@_protocol
@_model
@click.option("--key-stdin", is_flag=True, help="Read the key from a hidden prompt, or a pipe.")
@click.option("--key-env", metavar="VARIABLE", help="Copy the key from this variable.")
@click.option("--account", type=TEXT, metavar="ID", help="Use an account from `creche login`.")
@click.option("--no-key", is_flag=True, help="Use neither a key nor an account.")
@click.option("--use", is_flag=True, help="Make it the default, even if there is one.")
@click.option("--update", is_flag=True, help="If it exists, change what is given of it.")
def add_profile(**options: Any) -> None:
    """Save a profile, or change one.

    The names openai, anthropic and openrouter need no --endpoint. On a terminal, it asks for what
    is missing. The key is saved in creds.json, and is never shown.

    \b
      creche provider add anthropic
      creche provider add local --endpoint http://127.0.0.1:8080/v1 --no-key
      creche provider add work --endpoint openai --key-env WORK_KEY --use
      pass show openai | creche provider add openai --update --key-stdin
    """
    from daemon.cli.providers.adding import Addition

    if click.get_current_context().args:  # which Click would quote, though it may be a key
        raise click.UsageError("Give only NAME. A URL follows --endpoint, and a key is asked for.")
    perform_with_daemon(Addition(**options).carry_out)


@provider.command("list")
@json_option
def list_profiles(as_json: bool) -> None:
    """List the profiles and the accounts.

    \b
      creche provider list --json
    """
    from daemon.cli.providers import saved

    perform_with_daemon(lambda client, screen: saved.show(client, screen, as_json=as_json))


@provider.command("use")
@_name
def use_profile(name: str) -> None:
    """Make a profile the default for new sessions.

    \b
      creche provider use local
    """
    from daemon.cli.providers import saved

    perform_with_daemon(lambda client, screen: saved.use(client, screen, name))


@provider.command("price")
@_name
@click.argument("model", type=TEXT)
@click.option("--input", type=float, metavar="USD", help="For a million tokens of prompt.")
@click.option("--output", type=float, metavar="USD", help="For a million tokens of reply.")
@click.option("--cache-read", type=float, metavar="USD", help="Default: as --input.")
@click.option("--cache-write", type=float, metavar="USD", help="Default: as --input.")
@click.option("--remove", is_flag=True, help="Go back to the price that is discovered.")
def price_model(name: str, model: str, remove: bool, **price: float | None) -> None:
    """Say what a profile's model costs, in dollars per million tokens.

    \b
      creche provider price work big-coder --input 3 --output 15
      creche provider price local coder --input 0 --output 0
    """
    from daemon.cli.providers import saved

    given = {kind: dollars for kind, dollars in price.items() if dollars is not None}
    if given if remove else not given.keys() >= {"input", "output"}:
        raise click.UsageError("Give both --input and --output, or only --remove.")
    if not all(0 <= dollars < float("inf") for dollars in given.values()):
        raise click.UsageError("A price is a number of dollars, 0 or more.")
    wanted = None if remove else price
    perform_with_daemon(lambda client, screen: saved.price(client, screen, name, model, wanted))


@provider.command("extra")
@click.argument("profile", type=TEXT)
@click.argument("place", type=click.Choice(["header", "query", "body"]))
@click.argument("name", type=FILLED)
@click.argument("value", type=TEXT, required=False)
@click.option("--secret-stdin", is_flag=True, help="Read a secret value from a prompt, or a pipe.")
@click.option("--secret-env", metavar="VARIABLE", help="Copy a secret value from this variable.")
@click.option("--remove", is_flag=True, help="Stop sending it.")
def extra(**options: Any) -> None:
    """Add a header, a query field or a body field to a profile's requests.

    A body's VALUE is JSON, or else text. A secret is saved in creds.json, and is never shown.

    \b
      creche provider extra azure query api-version 2024-10-21
      creche provider extra azure header api-key --secret-stdin
      creche provider extra openrouter body provider '{"sort": "price"}'
    """
    from daemon.cli.providers.extras import Extra

    perform_with_daemon(Extra(**options).carry_out)


@provider.command("remove")
@_name
def remove_profile(name: str) -> None:
    """Remove a profile and its key.

    \b
      creche provider remove local
    """
    from daemon.cli.providers import saved

    perform_with_daemon(lambda client, screen: saved.remove(client, screen, name))


@click.command()
@click.argument("profile", type=TEXT, required=False)
@json_option
def models(profile: str | None, as_json: bool) -> None:
    """List the models at a profile's endpoint.

    Shows each one's window and price, where known. PROFILE defaults to the default one.

    \b
      creche models
      creche models openrouter | grep coder
    """
    from daemon.cli.providers.catalogue import show

    perform_with_daemon(lambda client, screen: show(client, screen, profile, as_json=as_json))


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", type=TEXT, nargs=-1, metavar="[PROVIDER] [ITS OPTIONS]")
@click.option("--device", is_flag=True, help="Enter a code in a browser on any device.")
@click.option("--paste", is_flag=True, help="Open no browser or port, and paste the answer.")
@click.option("--profile", type=TEXT, metavar="NAME", help="Give the account to this profile.")
@_endpoint
@_protocol
@_model
@click.option("--list", "only_list", is_flag=True, help="List the providers and their options.")
@click.option("--json", "as_json", is_flag=True, help="Print the list, or the account, as JSON.")
def login(**options: Any) -> None:
    """Sign in to a provider, from a browser or over SSH.

    It prints a link, and opens it if there is a browser here. If the browser is on another
    machine, paste the address that it ends up at. On a terminal, it asks for what is missing.
    --profile makes the profile, if there is none of that name.

    \b
      creche login openrouter --profile openrouter
      creche login oauth --issuer https://id.example.com --client-id creche \\
          --device --profile work --endpoint https://llm.example.com/v1 -m MODEL
    """
    from daemon.cli.providers.login import SignIn

    perform_with_daemon(SignIn(**options).carry_out)


@click.command()
@click.argument("account", type=TEXT, required=False)
def logout(account: str | None) -> None:
    """Forget an account that no profile uses.

    ACCOUNT is an ID or its beginning, a label, or a provider. It can be left out if there is
    only one. `creche provider list` shows them.

    \b
      creche logout openrouter
    """
    from daemon.cli.providers import accounts

    perform_with_daemon(lambda client, screen: accounts.log_out(client, screen, account))


COMMANDS = [provider, models, login, logout]
