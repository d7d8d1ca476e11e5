"""What the figures were measured on."""

import os
import platform
import re
import sqlite3
import subprocess
import time
from datetime import date
from pathlib import Path
from statistics import median

import psutil

SYNCS = 200


def _sync_milliseconds(folder: Path) -> float:
    times = []
    with (folder / "synced").open("wb", buffering=0) as file:
        for _ in range(SYNCS):
            began = time.perf_counter()
            file.write(bytes(4096))
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - began)
    return median(times) * 1e3


def describe(folder: Path) -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    file_system = subprocess.check_output(["df", "--output=fstype", folder], text=True).split()[-1]
    return (
        f"{date.today()}. {os.cpu_count()} cores of {named[1] if named else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release()}, "
        f"{file_system}, where a synced write of 4 KiB takes {_sync_milliseconds(folder):.2f} ms. "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}."
    )
