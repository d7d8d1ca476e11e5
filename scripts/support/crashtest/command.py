"""The command line, and the table of what held."""

import itertools
import os
import random
import re
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

import click

from crashtest import plan
from crashtest.checker import GIVEN_UP, INTERRUPTED
from crashtest.faults import (
    CUT,
    DROP,
    KILL,
    KILL_FAR,
    LINK_POINTS,
    MIXED,
    MODES,
    NONE,
    REQUEST,
    RUN,
    SYNC,
    TORN,
    Fault,
)
from crashtest.machine import Job, Machine, enter_mount_namespace, jobs_of
from crashtest.record import Promise
from crashtest.trial import Result
from crashtest.workloads import WORKLOADS

WORKERS_PER_CORE, WORKERS_MAX = 3, 16
RETRIES_MAX = 4
PROGRESS_SECONDS = 30
VERDICT_CHARS_MAX = 120


def _replay(result: Result, seed: int, sabotage: str | None) -> str:
    more = f" --sabotage {sabotage}" if sabotage else ""
    return f"Replay: scripts/crash-test --seed {seed} --only {result.fault}{more}"


def _report(result: Result, seed: int, sabotage: str | None) -> None:
    click.echo(f"\n{result.fault} broke a promise: {result.broken.promise.value}.\n{result.broken}")
    if len(result.struck) > 1:
        click.echo(f"The faults were: {' '.join(map(str, result.struck))}")
    if result.kept_in:
        click.echo(f"The disk, as the cut left it, is in {result.kept_in}")
    click.echo(f"The daemon's log ended:\n{result.log}\n{_replay(result, seed, sabotage)}\n")


def _run(machine: Machine, jobs: Iterable[Job], label: str, total: int = 0) -> list[Result]:
    """It tells of a broken promise at once, and of its progress in whole lines, as suits a log."""

    def tell() -> None:
        struck, broken = sum(r.has_fired for r in results), sum(bool(r.broken) for r in results)
        figures = f"{len(results)}{of} tried, {struck} struck, {broken} broke a promise"
        click.echo(f"{label}: {figures}, in {time.monotonic() - began:.0f} s", err=True)

    of = f" of {total}" if total else ""
    results, began = list[Result](), (told := time.monotonic())
    for job, result in machine.run(jobs):
        results.append(result)
        if result.broken:
            _report(result, machine.seed, job.sabotage)
        if time.monotonic() > told + PROGRESS_SECONDS:
            told = time.monotonic()
            tell()
    tell()
    return results


def _rehearse(machine: Machine, patterns: Sequence[str]) -> list[Result]:
    """Only the workloads that a pattern could name."""
    named = [set(pattern.split("/")[1:-1]) & WORKLOADS.keys() for pattern in patterns]
    wanted = set().union(*named) if all(named) else WORKLOADS
    faults = [
        f for name in WORKLOADS if name in wanted and not machine.lack(f := Fault(NONE, name))
    ]
    results = _run(machine, jobs_of(faults, None), "Rehearsal", len(faults))
    if any(result.broken for result in results):
        raise click.ClickException("A workload fails even with no fault.")
    return sorted(results, key=lambda result: faults.index(result.fault))


def _sweep(
    machine: Machine, faults: Sequence[Fault], others: Sequence[Fault], sabotage: str | None
) -> list[Result]:
    """A trial's timing may take it past a point that its rehearsal met. Such a point is retried."""
    results = _run(machine, jobs_of(faults, sabotage), "Faults", len(faults))
    for round in range(RETRIES_MAX):
        if missed := plan.second_tries(others, results, round):
            results += _run(machine, jobs_of(missed, sabotage), "Again", len(missed))
    return results


def _mix(machine: Machine, minutes: float, sabotage: str | None) -> list[Result]:
    def jobs() -> Iterator[Job]:
        for nth in itertools.count(1):
            if not machine.lack(run := Fault(MIXED, chance.choice([*WORKLOADS]), RUN, nth)):
                yield Job([run], sabotage)
                if time.monotonic() > deadline:
                    return

    chance, deadline = random.Random(machine.seed), time.monotonic() + 60 * minutes
    if why := machine.unavailable.get(TORN):
        raise click.ClickException(f"--random {why}.")
    return _run(machine, jobs(), "Runs")


def _print_table(machine: Machine, results: Sequence[Result]) -> None:
    checks = sum((result.checks for result in results), Counter[Promise]())
    broken = Counter(result.broken.promise for result in results if result.broken)
    click.echo(f"\n{'Promise':<72}{'Checks':>8}  Result")
    for promise in Promise:
        held = "held" if checks[promise] else "not tried"
        verdict = f"BROKEN {broken[promise]} times" if broken[promise] else held
        click.echo(f"{promise.value:<72}{checks[promise]:>8}  {verdict}")
    click.echo(f"\n{'Work with no answer':<40}{'Times':>8}")
    for excuse in (INTERRUPTED, GIVEN_UP):
        click.echo(f"{excuse:<40}{sum(result.unfinished[excuse] for result in results):>8}")
    click.echo(
        f"\n{'Fault':<40}{'Struck':>8}{'Then kill':>11}{'Then cut':>10}{'Missed':>8}{'Broke':>7}"
    )
    mixed = Counter(f.mode for r in results if r.fault.mode == MIXED for f in r.struck)
    for mode, meaning in MODES.items():
        own = [result for result in results if result.fault.mode == mode]
        struck = len({result.fault for result in own if result.has_fired})
        missed = len({result.fault for result in own}) - struck
        again, broke = Counter(r.second_crash for r in own), sum(bool(r.broken) for r in own)
        figures = f"{struck:>8}{again[KILL]:>11}{again[CUT]:>10}{missed:>8}{broke:>7}"
        figures = f"{mixed[mode]:>8}" if mixed else figures
        why = machine.unavailable.get(mode)
        click.echo(f"{f'{mode}: {meaning}':<40}{f'  NOT RUN: it {why}' if why else figures}")
    if torn := {r.fault for r in results if r.fault.mode == TORN and r.has_fired}:
        syncs = {(fault.workload, fault.point, fault.nth) for fault in torn}
        click.echo(f"\n{len(torn)} torn states were struck, at {len(syncs)} distinct syncs.")


def _controls(machine: Machine) -> list[str]:
    """Returns those that the harness failed to notice. Timing may spare one, so it has retries."""
    outcomes = {}
    missed = {n: Job(f, n, p) for n, (f, p) in plan.CONTROLS.items() if not machine.lack(f[0])}
    for _ in range(1 + RETRIES_MAX):
        for job, result in machine.run([*missed.values()]):
            outcomes[job.sabotage] = result.broken
            if result.broken and result.broken.promise == job.must_break:
                del missed[job.sabotage]
    click.echo(f"\n{'Control':<26}Result")
    for name, (faults, _) in plan.CONTROLS.items():
        if name not in outcomes:
            verdict = f"NOT RUN: it {machine.lack(faults[0])}"
        elif name in missed:
            verdict = f"MISSED: {outcomes[name] or 'every promise held'}"
        else:
            verdict = f"caught: {textwrap.shorten(str(outcomes[name]), VERDICT_CHARS_MAX)}"
        click.echo(f"{name:<26}{verdict}")
    return list(missed)


def _named(machine: Machine, only: Sequence[str]) -> list[Fault]:
    """If each is a fault's whole name, they need no rehearsal."""
    points = "|".join(map(re.escape, machine.points))
    places = {"kill|cut": points, "sync-cut|eio": SYNC, "full|delete|replace": REQUEST, MIXED: RUN}
    on_a_host = {f"kill|{DROP}|{KILL_FAR}": "|".join(LINK_POINTS), KILL_FAR: points}
    workload = f"({'|'.join(WORKLOADS)})"
    far = f"({'|'.join(name for name in WORKLOADS if Fault(NONE, name).needs_host)})"
    forms = [
        rf"({modes})/{names}/({at}):[1-9]\d{{0,5}}"
        for names, table in ((workload, places), (far, on_a_host))
        for modes, at in table.items()
    ]
    whole = "|".join([*forms, f"{NONE}/{workload}/:0", rf"{TORN}/{workload}/[\w.-]+:\d+/\d+"])
    return [*map(Fault.parse, only)] if all(re.fullmatch(whole, name) for name in only) else []


def _wanted(machine: Machine, only: Sequence[str]) -> tuple[list[Result], list[Fault]]:
    """With the rehearsals that it took to find them."""
    if faults := _named(machine, only):
        return [], faults
    rehearsals = _rehearse(machine, patterns := [f"*{pattern}*" for pattern in only or [""]])
    every = plan.every_fault(rehearsals)
    if not (faults := [f for f in every if any(fnmatchcase(str(f), p) for p in patterns)]):
        raise click.UsageError("No fault has such a name. --list prints them all.")
    return rehearsals, faults


def _gaps(machine: Machine, results: Sequence[Result]) -> Iterator[str]:
    """What a whole sweep should have tried, and did not."""
    struck = [result for result in results if result.has_fired]
    of_the_daemon = {result.fault.point for result in struck if result.fault.mode != KILL_FAR}
    if unreached := set(machine.points) - of_the_daemon:
        yield f"no workload reached {', '.join(sorted(unreached))}"
    for mode in (
        MODES.keys() - machine.unavailable.keys() - {result.fault.mode for result in struck}
    ):
        yield f"no {mode} fault struck"
    torn = {result.fault.point for result in struck if result.fault.mode == TORN}
    if TORN not in machine.unavailable and (spared := plan.DURABLE_FILES - torn):
        yield f"no write was torn at a sync of {', '.join(sorted(spared))}"
    needless = {Promise.LINK, Promise.OUTPOST} if DROP in machine.unavailable else set()
    for promise in set(Promise).difference(needless, *(result.checks for result in struck)):
        yield f"nothing tried the promise: {promise.value}"


@click.command()
@click.option("--quick", is_flag=True, help="Try each crash point once, and a few other faults.")
@click.option("--random", "minutes", type=float, metavar="MINUTES", help="Mix faults at random.")
@click.option("--list", "listing", is_flag=True, help="Print the faults' names, and try none.")
@click.option("--only", multiple=True, metavar="PATTERN", help="Only faults whose name holds this.")
@click.option("--seed", default=0, help="Picks whatever is left to chance.")
@click.option("--sabotage", type=click.Choice(list(plan.CONTROLS)), help="Break the daemon first.")
@click.option("--strict", is_flag=True, help="Fail if this machine cannot run some mode.")
def main(
    quick: bool,
    minutes: float | None,
    listing: bool,
    only: Sequence[str],
    seed: int,
    sabotage: str | None,
    strict: bool,
) -> None:
    """Kill the daemon, cut its power, fail its disk and take its files, and check every promise.

    A fault is named MODE/WORKLOAD/POINT:N, and a pattern may hold *. For example:

    scripts/crash-test --only 'cut/*/input.admit'
    """
    if sys.platform != "linux":
        raise click.ClickException("The harness runs only on Linux.")
    if minutes is not None and (quick or listing or only):
        raise click.UsageError("--random picks its own faults.")
    enter_mount_namespace()
    began, problems = time.monotonic(), []
    workers = min(WORKERS_PER_CORE * len(os.sched_getaffinity(0)), WORKERS_MAX)
    with Machine(workers, seed) as machine:
        if minutes is None:
            results, wanted = _wanted(machine, only)
            possible = [fault for fault in wanted if not machine.lack(fault)]
            faults = plan.quick(possible, seed) if quick else possible
            if listing:
                click.echo("\n".join(map(str, faults if quick else wanted)))
                return
            results += _sweep(machine, faults, possible, sabotage)
        else:
            results = _mix(machine, minutes, sabotage)
            wanted = [result.fault for result in results]
        _print_table(machine, results)
        struck = {result.fault for result in results if result.has_fired}
        if not (only or sabotage) and minutes is None:
            problems += [f"the control {name} was not caught" for name in _controls(machine)]
            problems += _gaps(machine, results)
        if not struck and any(fault.nth for fault in wanted):
            problems.append("no fault struck")
        if strict:
            problems += [f"{mode} {why}" for mode, why in machine.unavailable.items()]
    if broken := [result for result in results if result.broken]:
        click.echo("\n".join(["", *(_replay(result, seed, sabotage) for result in broken)]))
        problems.insert(0, f"{len(broken)} trial(s) broke a promise")
    verdict = f"FAILED: {'; '.join(problems)}" if problems else "Every promise that was tried held"
    if machine.unavailable:
        verdict += f". Not run: {', '.join(machine.unavailable)}"
    tally = f"{len(struck)} distinct faults"
    if minutes is not None:
        tally = f"{sum(len(result.struck) for result in results)} faults, over {len(results)} runs,"
    click.echo(f"\n{tally} in {time.monotonic() - began:.0f} s. {verdict}.")
    sys.exit(bool(problems))
