"""What creche needs of the SQLite that Python was built with."""

import sqlite3
from contextlib import closing

VERSION_MIN = (3, 35)  # for RETURNING and MATERIALIZED
REMEDY = "Install creche with another build of Python, such as uv's or conda-forge's."


def shortcoming() -> str | None:
    ours = f"Python's SQLite, {sqlite3.sqlite_version},"
    if sqlite3.sqlite_version_info < VERSION_MIN:
        return f"{ours} is too old: creche needs {'.'.join(map(str, VERSION_MIN))}."
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE trial USING fts5 (text)")
            db.execute("SELECT json_extract('{}', '$')")
    except sqlite3.Error as error:
        return f"{ours} lacks FTS5 or JSON ({error})."
    return None
