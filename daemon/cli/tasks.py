"""Declares the commands that give a session work."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from daemon.cli.declaring import (
    SESSION,
    TEXT,
    json_option,
    perform,
    workspace_option,
)
from daemon.cli.policy import policy_options

_run_json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print a JSON line for each approval, and one at the end.",
)


def session_options(command: Callable[..., None]) -> Callable[..., None]:
    """How `run` and `chat` choose their session, and what they change of it."""

    @workspace_option
    @click.option("-s", "--session", type=SESSION, help="Carry on this session: ID or prefix.")
    @click.option(
        "-c",
        "--continue",
        "takes_latest",
        is_flag=True,
        help="Carry on the folder's latest session.",
    )
    @click.option(
        "-m",
        "--model",
        type=TEXT,
        metavar="MODEL",
        help="Default: the profile's, or the session's.",
    )
    @wraps(command)
    def checked(**options: Any) -> None:
        if options["takes_latest"] and options["session"] is not None:
            raise click.UsageError("--continue and -s each choose the session. Leave out one.")
        command(**options)

    return checked


@click.command()
@session_options
@click.option(
    "-d",
    "--detach",
    "detaches",
    is_flag=True,
    help="Print the session's ID once the prompt is stored, and leave.",
)
@policy_options
@_run_json_option
@click.argument("prompt", required=False)
def run(**options: Any) -> None:
    """Give an agent a task, and print its answer.

    The answer goes to stdout, and progress to stderr. Piped input is the prompt, or is added to
    it. The daemon is started if it is not running. With -s, -C moves the session, -m changes
    its model, and the policy options change its policy.

    \b
      creche run "fix the failing test"
      git diff | creche run "review this" > review.md
      creche run -s 019b2f6e-41 "now commit it"
      creche run --continue "and push"
      id=$(creche run --detach "port the tests") && creche attach "$id"
      creche run --ask --allow edit --budget-usd 2 "upgrade the dependencies"
    """
    from daemon.cli.run import Order

    perform(Order(**options).carry_out)


@click.command()
@click.argument("session", type=SESSION)
@click.argument("prompt", required=False)
@json_option
def send(**options: Any) -> None:
    """Send a session a message, and do not wait for the answer.

    It returns once the message is on disk. A busy session reads it at its next step. Piped input
    is the message, or is added to it.

    \b
      creche send 019b2f6e-41d0 "leave the docs alone"
      pytest 2>&1 | creche send 019b2f6e-41d0 "these fail now"
    """
    from daemon.cli.policy.wishes import Wishes
    from daemon.cli.run import Order

    perform(Order(folder=None, model=None, wishes=Wishes(), detaches=True, **options).carry_out)


@click.command("continue")
@click.argument("session", type=SESSION)
@policy_options
@_run_json_option
def continue_(**options: Any) -> None:
    """Have a session go on from where it stopped.

    It is `creche run -s` with no new prompt, for after a budget, a step limit or a failure.

    \b
      creche continue 019b2f6e-41
      creche continue 019b2f6e-41 --budget-usd 10
    """
    from daemon.cli.run import Order

    perform(Order(prompt=None, folder=None, model=None, only_continues=True, **options).carry_out)


COMMANDS = [run, send, continue_]
