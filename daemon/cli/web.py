"""`creche web`"""

from typing import TYPE_CHECKING

import click

from daemon.cli.declaring import SESSION, json_option, perform_with_daemon
from daemon.cli.screen import Screen

if TYPE_CHECKING:
    from daemon.client.api import Client


@click.command()
@click.argument("session", type=SESSION, required=False)
@click.option("--no-open", is_flag=True, help="Only print the link.")
@json_option
def web(session: str | None, no_open: bool, as_json: bool) -> None:
    """Open the web page, signed in.

    The link that it prints works once, within two minutes. That browser then stays signed in for
    30 days, or until `creche token --rotate`.

    \b
      creche web
      creche web 019b2f6e-41 --no-open
    """

    def sign_in(client: "Client", screen: Screen) -> None:
        from daemon.cli.providers.browser import is_at_hand, visit
        from daemon.client.signing_in import sign_in_link

        session_id = session and client.resolve_session(session)
        url = sign_in_link(client.link, session_id)
        if as_json:
            return screen.json({"url": url})
        if is_opening := not no_open and is_at_hand():
            # Every user of the machine can see a browser's arguments.
            visit(sign_in_link(client.link, session_id, same_user=True))
        screen.note("Opening your browser." if is_opening else "Open this within two minutes:")
        return screen.result(url)

    perform_with_daemon(sign_in)
