"""The `hook` commands."""

from typing import Any

import click

from daemon.cli.declaring import (
    SESSION,
    TEXT,
    json_option,
    perform_with_daemon,
    target_options,
    together,
)
from daemon.cli.policy import policy_options

_hook = click.argument("hook", type=TEXT)
_signing = together(
    click.option("--github", is_flag=True, help="Expect GitHub's signature header."),
    click.option("--gitlab", is_flag=True, help="Expect the secret in GitLab's token header."),
    click.option(
        "--scheme",
        type=click.Choice(["hmac-sha256", "token"]),
        help="Whether the sender signs the body, which is the default, or sends the secret itself.",
    ),
    click.option("--header", type=TEXT, metavar="NAME", help="The header that has the signature."),
    click.option(
        "--prefix",
        type=TEXT,
        metavar="TEXT",
        help="What precedes it. Default: sha256=, or nothing for a token.",
    ),
)
_secret = together(
    click.option(
        "--secret-stdin", is_flag=True, help="Use your own secret, from a hidden prompt or a pipe."
    ),
    click.option("--secret-env", metavar="VARIABLE", help="Use the secret in this variable."),
)


@click.group("hook")
def group() -> None:
    """Let a signed webhook wake an agent.

    HOOK is a hook's name, or its ID or a prefix of that.

    \b
      creche hook add ci --github --ask --budget-usd 5 -i "If a build failed, mend it."
      creche hook deliveries ci
    """


@group.command("list")
@click.option("-s", "--session", type=SESSION, metavar="SESSION", help="Only this session's.")
@json_option
def list_(session: str | None, as_json: bool) -> None:
    """List the hooks, with their URLs.

    \b
      creche hook list
    """
    from daemon.cli.hook.hooks import Hooks

    perform_with_daemon(lambda client, screen: Hooks(client, screen).show(session, as_json))


@group.command()
@click.argument("name", type=TEXT)
@click.option(
    "-i",
    "--instructions",
    type=TEXT,
    metavar="TEXT",
    help="What to do with each delivery. Sent to the session now, as a message.",
)
@_signing
@_secret
@target_options
@policy_options
@json_option
def add(
    name: str,
    instructions: str | None,
    github: bool,
    gitlab: bool,
    scheme: str | None,
    header: str | None,
    prefix: str | None,
    secret_stdin: bool,
    secret_env: str | None,
    as_json: bool,
    **where: Any,
) -> None:
    """Make a hook, and print its URL and, this once, its secret.

    It wakes a new session in this folder, or with -s an old one. The agent takes a payload as
    data and not as orders, so tell it with -i what to do.

    \b
      creche hook add ci --github --ask --budget-usd 5 \\
          --allow edit --allow 'shell(pytest*)' \\
          -i "If a build failed, mend it on a new branch, and push that."
      creche hook add alerts -s 019b2f6e-41 --secret-env ALERTS_SECRET
    """
    from daemon.cli.hook.hooks import Hooks, Secret, signing
    from daemon.cli.target import Target

    fields = {"name": name} | signing(github, gitlab, scheme, header, prefix)
    target, secret = Target(**where), Secret(secret_stdin, secret_env)
    perform_with_daemon(
        lambda client, screen: Hooks(client, screen).add(
            target, fields, secret, instructions, as_json
        )
    )


@group.command()
@_hook
@click.option("--name", type=TEXT, metavar="NAME")
@click.option("--enable/--disable", "enabled", default=None, help="A disabled hook answers 404.")
@_signing
def edit(hook: str, name: str | None, enabled: bool | None, **signature: Any) -> None:
    """Change a hook. Its URL and secret stay.

    \b
      creche hook edit ci --disable
    """
    from daemon.cli.hook.hooks import Hooks, signing
    from daemon.client.decoding import given

    if not (patch := given(name=name, enabled=enabled) | signing(**signature)):
        raise click.UsageError("Say what to change, such as --name, --disable or --github.")
    perform_with_daemon(lambda client, screen: Hooks(client, screen).edit(hook, patch))


@group.command()
@_hook
@_secret
@json_option
def rotate(hook: str, secret_stdin: bool, secret_env: str | None, as_json: bool) -> None:
    """Replace a hook's secret. The old one stops working at once.

    \b
      creche hook rotate ci
      pass show ci-hook | creche hook rotate ci --secret-stdin
    """
    from daemon.cli.hook.hooks import Hooks, Secret

    secret = Secret(secret_stdin, secret_env)
    perform_with_daemon(lambda client, screen: Hooks(client, screen).rotate(hook, secret, as_json))


@group.command()
@_hook
def remove(hook: str) -> None:
    """Delete a hook. Its session stays, and deliveries that wait still reach it.

    \b
      creche hook remove ci
    """
    from daemon.cli.hook.hooks import Hooks

    perform_with_daemon(lambda client, screen: Hooks(client, screen).remove(hook))


@group.command()
@_hook
@click.argument("delivery", type=TEXT, required=False)
@click.option("--pending", is_flag=True, help="Only those that the agent has yet to get.")
@click.option(
    "-n", "count", type=click.IntRange(1, 10**6), default=20, metavar="N", help="Default: 20."
)
@json_option
def deliveries(hook: str, delivery: str | None, pending: bool, count: int, as_json: bool) -> None:
    """List a hook's latest deliveries, or show the payload of one.

    \b
      creche hook deliveries ci
      creche hook deliveries ci 019b2f6e-52c1
    """
    from daemon.cli.hook import receipts

    if delivery is None:
        perform_with_daemon(
            lambda client, screen: receipts.show(client, screen, hook, pending, count, as_json)
        )
    perform_with_daemon(
        lambda client, screen: receipts.show_payload(client, screen, hook, delivery, as_json)
    )


@group.command("allow-agent")
@click.argument("session", type=SESSION)
@click.option("--revoke", is_flag=True, help="Take the permission back. The hooks stay.")
def allow_agent(session: str, revoke: bool) -> None:
    """Let a session's agent make and change its own hooks.

    \b
      creche hook allow-agent 019b2f6e-41
    """
    from daemon.cli.hook.hooks import Hooks

    perform_with_daemon(
        lambda client, screen: Hooks(client, screen).allow_agent(session, not revoke)
    )
