"""`creche logs`"""

import json
from contextlib import ExitStack

from daemon.cli.commands.daemon import logs


async def test_logs_are_whole_records_from_old_files_too_and_inert(creche, home):
    home.mkdir()
    head = "2026-01-02 03:04:05,678 "
    (home / "daemon.log.1").write_text(f"{head}INFO a: first\n{head}ERROR a.b: bad\n  trace\n")
    (home / "daemon.log").write_text(f"{head}INFO a: \x1b[2Jlast\n")
    shown = await creche("logs", "-n", "2")
    assert shown.out == f"{head}ERROR a.b: bad\n  trace\n{head}INFO a: last\n"
    record = json.loads((await creche("logs", "--json")).out.splitlines()[1])
    assert record == {
        "time": head[:-1],
        "level": "ERROR",
        "source": "a.b",
        "message": "bad\n  trace",
    }

    following = await creche.on_terminal("logs", "--follow", "-n", "1")
    await following.says("last")
    with (home / "daemon.log").open("a") as log:
        log.write(f"{head}INFO a: before the rotation\n")
    (home / "daemon.log").rename(home / "daemon.log.1")
    (home / "daemon.log").write_text(f"{head}INFO a: after it\n")
    await following.says("after it")
    assert following.screen.count("before the rotation") == 1 and not creche.home.is_locked()


def test_half_a_line_waits_and_an_emptied_log_is_read_from_its_start(tmp_path):
    with ExitStack() as files:
        tail = logs._Tail(path := tmp_path / "log", files)
        for content, lines in [(b"a\nb", [b"a\n"]), (b"a\nbc\n", [b"bc\n"]), (b"d\n", [b"d\n"])]:
            path.write_bytes(content)
            assert list(tail.new_lines()) == lines
