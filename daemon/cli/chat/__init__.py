"""`creche chat`, which is also what `creche` alone does.

One thread owns the terminal and all that is shown (`terminal`, `keys`, `state`). The client blocks,
so others follow the session (`follower`) and make the requests (`conversation`, `choices`), and
post `news`.
"""

from typing import Any

import click

from daemon.cli.declaring import perform
from daemon.cli.policy import policy_options
from daemon.cli.tasks import session_options


@click.command()
@session_options
@policy_options
def chat(**options: Any) -> None:
    """Talk to an agent. `creche` alone does this too.

    Type /help there for the keys and commands. Quitting leaves the agent working.

    \b
      creche
      creche -c
      creche chat -s 019b2f6e-41
      creche chat -C ~/src/app --ask
    """
    from daemon.cli.chat.start import Visit

    perform(Visit(**options).carry_out)
