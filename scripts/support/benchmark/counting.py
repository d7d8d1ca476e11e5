"""Runs creche, and writes to ~/encodings how many times it encoded a text event."""

from pathlib import Path
from typing import Any

import orjson

from daemon.cli import main

_dumps, encodings = orjson.dumps, 0


def _counting_dumps(*arguments: Any, **options: Any) -> bytes:
    global encodings
    encoded = _dumps(*arguments, **options)
    encodings += encoded.count(b'{"type":"text","sequence"')
    return encoded


if __name__ == "__main__":
    orjson.dumps = _counting_dumps
    try:
        main()
    finally:
        (Path.home() / "encodings").write_text(str(encodings))
