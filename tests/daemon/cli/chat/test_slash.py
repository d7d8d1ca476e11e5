"""The chat's slash commands."""

import pytest

from daemon.cli.chat import slash
from tests.support.daemons import ROOT


@pytest.mark.parametrize("text", ["/etc/hosts is wrong", " /new", "what does /new do?"])
def test_what_only_looks_like_a_command_is_a_message(text):
    assert slash.parse(text) is None


def test_the_manual_names_every_command_and_key():
    manual = (ROOT / "docs/chat.md").read_text()
    assert [name for name in slash.COMMANDS if f"`/{name}" not in manual] == []
    assert [key for key in slash.KEYS if f"| {key}" not in manual] == []
