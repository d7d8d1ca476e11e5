"""Creating, running and deleting sessions without a pause, while what the daemon holds is read."""

import itertools
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil

from benchmark import tools
from benchmark.creche import Creche
from benchmark.plan import Plan, Row, Table, figure
from benchmark.weighing import MIB

CLIENTS = 4
DELTAS = 50
KERNEL_EVERY = 10
SAMPLES = 50
GROWTH_MAX = 1.1


def _churn(daemon: Creche, until: float) -> int:
    for done in itertools.count(1):
        daemon.stream(session_id := daemon.create(), DELTAS).wait()
        if done % KERNEL_EVERY == 1:
            daemon.begin(session_id, f"call 1 shell {json.dumps(tools.ARGUMENTS['shell'])}").wait()
            history = json.dumps(daemon.api.call("GET", f"/sessions/{session_id}")["history"])
            if json.dumps("42\n") not in history:
                sys.exit(f"The shell tool failed: {history[-1000:]}")
        daemon.delete(session_id)
        if time.monotonic() >= until:
            break
    return done


def _holdings(daemon: Creche) -> dict[tuple[str, str], float]:
    process = psutil.Process(daemon.process.pid)
    return {
        ("Memory, as resident size", "MiB"): process.memory_info().rss / MIB,
        ("Open descriptors", ""): process.num_fds(),
        ("Threads", ""): process.num_threads(),
        ("Child processes", ""): len(process.children(recursive=True)),
        ("WAL", "MiB"): (daemon.home / "creche.db-wal").stat().st_size / MIB,
    }


def measure(plan: Plan) -> Table:
    daemon, samples, sessions = plan.new(Creche), [], 0
    seconds = plan.size(plan.soak_seconds) / (count := 5 if plan.is_quick else SAMPLES)
    with daemon.warm(), ThreadPoolExecutor(CLIENTS) as pool:
        for _ in range(count):
            until = time.monotonic() + seconds
            sessions += sum(pool.map(_churn, [daemon] * CLIENTS, [until] * CLIENTS))
            samples.append(_holdings(daemon))  # between spells, when no session is left
    fifth, rows = count // 5, []
    for name, unit in samples[0]:
        series = [sample[name, unit] for sample in samples]
        early, late = median(series[fifth : 2 * fifth]), median(series[-fifth:])
        cells = [name, *(figure(value, unit) for value in (early, late, max(series)))]
        rows.append(Row(cells, f"ratio {GROWTH_MAX}", late <= early * GROWTH_MAX))
    title = f"{sessions:,} sessions in {figure(seconds * count / 60)} minutes"
    return Table([title, "Second fifth", "Last fifth", "Highest"], rows)
