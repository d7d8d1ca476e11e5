"""The doctor's checks of the home folder. They only read."""

import os
import shutil
import sqlite3
from contextlib import closing
from shlex import quote

from daemon.claim import KEY_BYTES
from daemon.cli.upkeep.finding import Finding
from daemon.cli.wording import counted
from daemon.home import Home
from daemon.supervisor import SCHEMAS
from owners.settings.groups import CREDENTIALS
from store.database import REPAIR, explain, open_reader
from store.tables import search

SQLITE_MIN = (3, 35)
FREE_BYTES_MIN = 16 * 2**20
FREE_BYTES_WANTED = 512 * 2**20

_RESTORE = "Run `creche stop`, and restore a backup: `creche backup --help` says how."


def sqlite(home: Home) -> Finding:
    version, remedy = sqlite3.sqlite_version, "Install creche with a newer build of Python."
    if sqlite3.sqlite_version_info < SQLITE_MIN:
        return Finding("failed", f"Python's SQLite, {version}, is too old.", remedy)
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE trial USING fts5 (text)")
            db.execute("SELECT json_extract('{}', '$')")
    except sqlite3.Error as error:
        return Finding("failed", f"Python's SQLite lacks FTS5 or JSON ({error}).", remedy)
    return Finding("ok", f"{version}, with FTS5 and JSON")


def folder(home: Home) -> Finding:
    root, elsewhere = home.root, "or set CRECHE_HOME to another folder."
    nearest = next(path for path in (root, *root.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)):
        problem = f"{nearest} is not a folder that you can write to."
        return Finding("failed", problem, f"Mend its permissions, {elsewhere}")
    if nearest != root:
        return Finding("ok", f"{root} will be made at the first start")
    if root.stat().st_uid != os.geteuid():
        problem = f"{root} belongs to another user."
        return Finding("failed", problem, f"Run creche as that user, {elsewhere}")
    private = (root, root / CREDENTIALS, home.record, home.key, home.database)
    if exposed := [path for path in private if path.exists() and path.stat().st_mode & 0o077]:
        paths = " ".join(quote(str(path)) for path in exposed)
        return Finding("failed", "Secrets are open to other users.", f"chmod go-rwx {paths}")
    if home.key.exists() and home.key.stat().st_size != KEY_BYTES:
        remedy = "Restore it from a backup. Or delete it, and rotate each webhook's secret."
        return Finding("failed", f"{home.key} is damaged.", remedy)
    return Finding("ok", f"{root}, private")


def disk(home: Home) -> Finding:
    nearest = next(path for path in (home.root, *home.root.parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    if free >= FREE_BYTES_WANTED:
        return Finding("ok", f"{free / 2**30:,.1f} GiB free")
    return Finding(
        "failed" if free < FREE_BYTES_MIN else "warning",
        f"Only {free // 2**20} MiB are free. The daemon refuses what it cannot store.",
        "Free some space. `creche rm` deletes old sessions.",
    )


def database(home: Home) -> Finding:
    if not (path := home.database).exists():
        return Finding("skipped", "there is none yet")
    known = {schema.owner: len(schema.steps) for schema in SCHEMAS}
    try:
        with closing(open_reader(path)) as db:
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                return Finding("failed", f"{path} is damaged: {verdict}", REPAIR)
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                return Finding("skipped", "it is still empty")
            versions = db.execute("SELECT owner, version FROM migrations").fetchall()
            if any(version > known.get(owner, 0) for owner, version in versions):
                return Finding("failed", f"A newer creche wrote {path}.", "Upgrade creche.")
            if not search.is_in_use(db):
                return Finding("failed", "Its search index is damaged, and out of use.", REPAIR)
            (count,) = db.execute("SELECT count(*) FROM sessions").fetchone()
    except sqlite3.Error as error:
        if explained := explain(error, path):
            return Finding("failed", str(explained))
        return Finding("failed", f"Cannot read {path}: {error}.", _RESTORE)
    return Finding("ok", f"sound, with {counted(count, 'session')}")
