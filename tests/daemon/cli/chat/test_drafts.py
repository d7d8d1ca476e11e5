"""A message's attachments, and the history."""

import json

import pytest

from daemon.cli.chat import drafts
from daemon.cli.chat.drafts import Attachments, Image, check
from daemon.client.errors import ClientError


def test_the_history_is_bounded_and_survives_a_torn_line(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "HISTORY_ENTRIES_MAX", 8)
    monkeypatch.setattr(drafts, "HISTORY_BYTES_MAX", 200)
    (path := tmp_path / "history").write_text('"old"\n"tor')
    kept = drafts.PrivateHistory(path, pytest.fail)
    kept.remember("two\nlines")
    assert list(kept.load_history_strings()) == ["two\nlines", "old"]
    for text in [*map(str, range(20)), *(letter * 40 for letter in "abcdefg")]:
        kept.remember(text)
        lines = path.read_text().splitlines()
        assert len(lines) <= 8 and path.stat().st_size <= 200 and json.loads(lines[-1]) == text


def test_a_message_with_too_many_images_is_refused_before_it_is_sent():
    attachments = Attachments()
    markers = [attachments.add(Image("image/png", b"")) for _ in range(11)]
    check(attachments.message(" ".join(markers[1:])))
    with pytest.raises(ClientError, match="10 images"):
        check(attachments.message(" ".join(markers)))
