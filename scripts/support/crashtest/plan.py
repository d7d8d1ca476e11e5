"""Which faults there are, which of them a quick run tries, and what each control must break."""

import random
from collections.abc import Iterator, Sequence
from itertools import product

from crashtest.faults import (
    DOWN,
    DROP,
    EFFECT,
    KILL_FAR,
    LINK_POINTS,
    NONE,
    REQUEST,
    RESULT,
    SYNC,
    TORN,
    UP,
    Fault,
)
from crashtest.record import Promise
from crashtest.torn import STATES_PER_SYNC_MAX
from crashtest.trial import Result

HITS_MAX = 3
REQUESTS_MAX = 24
QUICK_SAMPLE = 3
QUICK_TORN_SAMPLE = 2
SYNCS_PER_CUT = 5
CHUNKS_PER_FAULT = {DROP: 2, KILL_FAR: 5, "kill": 5}

# An outpost keeps no log of its passes, so these are counted from the workload.
_OUTPOST_HITS = {
    "checkpoint.content": HITS_MAX,
    "checkpoint.cut": HITS_MAX,
    "restore.begin": HITS_MAX,
    "restore.step": HITS_MAX,
    "restore.finish": HITS_MAX,
    "worktree.record": 2,
}

DURABLE_FILES = {
    *("creche.db", "creche.db-wal", "objects.db", "objects.db-wal", "home", "project"),
    *(".settings.json.new", ".creds.json.new", ".settings.recovery.new", ".creche-restore.tmp"),
}
"""A run must tear writes at a sync of each."""


def _torn(workload: str, name: str, hits: range) -> list[Fault]:
    states = range(1, STATES_PER_SYNC_MAX + 1)
    return [Fault(TORN, workload, name, nth, state) for nth, state in product(hits, states)]


# Each has a fault that must expose it, or several, of which one must.
CONTROLS = {
    "old-outpost-spared": ([Fault("kill", "far_calls", EFFECT, 1)], Promise.OUTPOST),
    "synchronous-normal": (
        [Fault("cut", "conversation", "session.edit.before", 1)],
        Promise.CREATION,
    ),
    "record-not-synced": ([Fault("cut", "settings", "settings.decide.after", 2)], Promise.SETTINGS),
    "task-apart-from-child": ([Fault("kill", "family", "session.create.before", 2)], Promise.CHILD),
    "acknowledge-first": ([Fault("kill", "queue", "input.admit.before", 1)], Promise.ADMISSION),
    "known-id-not-checked": (
        [Fault("kill", "conversation", "input.admit.after", 1)],
        Promise.CONSUMPTION,
    ),
    "undo-not-on-record": ([Fault("kill", "files", "restore.step.after", 3)], Promise.FILES),
    "cut-work-dropped": ([Fault("kill", "conversation", "turn.reply.after", 1)], Promise.WORK),
    "cut-call-run-again": ([Fault("kill", "conversation", "turn.result.before", 1)], Promise.TOOLS),
    "cut-retry-fails": ([Fault("kill", "outage", "turn.pause.after", 1)], Promise.WORK),
    "job-never-started": ([Fault(NONE, "conversation")], Promise.TOOLS),
    "write-not-synced": ([Fault("cut", "files", "restore.begin.after", 1)], Promise.FILES),
    # These three fall amid the queue's admissions.
    "failed-sync-ignored": ([Fault("eio", "queue", SYNC, 45)], Promise.ADMISSION),
    "full-disk-ignored": ([Fault("full", "queue", REQUEST, 15)], Promise.ADMISSION),
    # The whole home is swapped, so the log does not carry the input over.
    "files-not-checked": ([Fault("replace", "queue", REQUEST, 17)], Promise.ADMISSION),
    "backlog-sent-anew": ([Fault(DROP, "far_calls", RESULT, 2)], Promise.TOOLS),
    "call-fails-with-its-link": ([Fault(DROP, "far_calls", RESULT, 2)], Promise.LINK),
    "outage-forgotten": ([Fault(NONE, "outage")], Promise.PAUSE),
    "run-apart-from-its-job": ([Fault("kill", "cron", "schedule.fire.before", 1)], Promise.CRON),
    "mcp-call-repeated": ([Fault(NONE, "mcp")], Promise.TOOLS),
    "upgrade-in-two-commits": (
        [Fault("kill", "upgrade", "store.migrate.before", 1)],
        Promise.UPGRADE,
    ),
    # No other mode exposes these two.
    "renames-in-any-order": (_torn("settings", "home", range(6, 24)), Promise.SETTINGS),
    "pages-written-in-place": (_torn("files", "objects.db", range(4, 16)), Promise.FILES),
}


def _hits_by_mode(point: str, hits: range) -> dict[str, range]:
    """`TORN` loses all that is unsynced at every sync, so a real disk need not be cut at each."""
    if point == SYNC:
        return {"sync-cut": hits[::SYNCS_PER_CUT], "eio": hits}
    if point == REQUEST:
        return dict.fromkeys(["full", "delete", "replace"], hits[:REQUESTS_MAX])
    return {"kill": hits[:HITS_MAX], "cut": hits[:1] if point.endswith(".after") else range(0)}


def every_fault(rehearsals: Sequence[Result]) -> Iterator[Fault]:
    """A run with no fault has shown how often each workload passes each point."""
    for rehearsal in rehearsals:
        if rehearsal.fault.needs_host:
            yield from _on_a_host(rehearsal)
            continue
        for point, count in sorted(rehearsal.passes.items()):
            hits = range(rehearsal.passes_in_common[point] + 1, count + 1)
            for mode, own in _hits_by_mode(point, hits).items():
                yield from (Fault(mode, rehearsal.fault.workload, point, nth) for nth in own)
        yield from rehearsal.torn


def _on_a_host(rehearsal: Result) -> Iterator[Fault]:
    """The surest to strike come first, for a retry. Other workloads fail the daemon's disk."""
    workload, passes = rehearsal.fault.workload, rehearsal.passes - rehearsal.passes_in_common
    for name, count in _OUTPOST_HITS.items() if workload == "far_files" else ():
        for side, nth in product(("before", "after"), range(1, count + 1)):
            yield Fault(KILL_FAR, workload, f"{name}.{side}", nth)
    for point in sorted(passes, key=lambda point: (point != EFFECT, point)):
        first = rehearsal.passes_in_common[point] + 1
        hits = range(first, first + passes[point])
        if point in LINK_POINTS:
            for mode, chunks in CHUNKS_PER_FAULT.items():
                own = hits[::chunks] if point in (UP, DOWN) else hits
                yield from (Fault(mode, workload, point, nth) for nth in own)
        elif point not in (SYNC, REQUEST):
            yield from (Fault("kill", workload, point, nth) for nth in hits[:HITS_MAX])


def group(fault: Fault) -> str:
    """A run must strike some fault of each group."""
    if fault.needs_host or fault.mode == "eio":  # so each workload meets a fault
        return f"{fault.mode}/{fault.workload}"
    if fault.mode == TORN:
        return f"{TORN}/{fault.point}"
    return fault.mode if fault.point in (SYNC, REQUEST) else fault.point


def quick(faults: Sequence[Fault], seed: int) -> list[Fault]:
    """Each crash point once, in a workload and mode that the seed picks, and a few of the rest."""

    def size(fault: Fault) -> int:
        if fault.mode == TORN:
            return QUICK_TORN_SAMPLE
        return QUICK_SAMPLE if group(fault) == fault.mode else 1

    chance, groups = random.Random(seed), dict[str, list[Fault]]()
    for fault in faults:
        groups.setdefault(group(fault), []).append(fault)
    chosen = {f for own in groups.values() for f in chance.sample(own, min(size(own[0]), len(own)))}
    return [fault for fault in faults if fault in chosen]


def second_tries(possible: Sequence[Fault], results: Sequence[Result], round: int) -> list[Fault]:
    """For each group of which none has struck, its first hit in a workload not yet retried."""
    struck = {group(result.fault) for result in results if result.has_fired or result.broken}
    firsts = dict[str, dict[str, Fault]]()
    for fault in possible:
        if fault.nth and group(fault) not in struck:
            firsts.setdefault(group(fault), {}).setdefault(fault.workload, fault)
    return [[*own.values()][round % len(own)] for own in firsts.values()]
