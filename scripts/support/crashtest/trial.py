"""One workload under its faults, and then the checks that end every trial."""

import shutil
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from attrs import Factory, define, frozen

from crashtest import processes
from crashtest.client import Client
from crashtest.disks import Disk
from crashtest.faults import DEADLY, FULL, KILL_FAR, MIXED, NONE, Fault
from crashtest.host import Host
from crashtest.peers import Peers
from crashtest.record import Broken, Promise
from crashtest.rig import Enough, Launcher, Lost, Rig
from crashtest.strikes import One, Strikes
from crashtest.workloads import PREPARATIONS, WORKLOADS, use_model

LOG_LINES_SHOWN = 15


@frozen
class Bench:
    """What a trial is given."""

    launcher: Launcher
    folder: Path
    """Its scratch folder goes here, beside what `host.prepare` has made."""
    seed: int
    sabotage: str | None


@define
class Result:
    fault: Fault
    struck: list[Fault] = Factory(list)
    passes: Counter[str] = Factory(Counter)
    """By point, up to the workload's end. Only a trial with no fault counts them all."""
    passes_in_common: Counter[str] = Factory(Counter)
    """Those of the first start and first profile, where the first workload has the same."""
    torn: list[Fault] = Factory(list)
    """Those that a rehearsal has shown to be possible."""
    checks: Counter[Promise] = Factory(Counter)
    unfinished: Counter[str] = Factory(Counter)
    """Work that had an excuse to end with no answer, by excuse."""
    broken: Broken | None = None
    log: str = ""
    kept_in: Path | None = None

    @property
    def has_fired(self) -> bool:
        return bool(self.struck)

    @property
    def second_crash(self) -> str | None:
        """Its mode, if one struck."""
        return self.struck[1].mode if self.fault.mode in DEADLY and self.struck[1:] else None


@contextmanager
def staged(bench: Bench, kind: type[Disk], fault: Fault, strikes: Strikes) -> Iterator[Client]:
    scratch = Path(tempfile.mkdtemp(dir=bench.folder))
    try:
        with closing(kind(scratch)) as disk, Peers() as peers, ExitStack() as stack:
            disk.chance.seed(f"{bench.seed} {fault}")
            rig = Rig(bench.launcher, scratch, disk, fault.workload, strikes, bench.sabotage)
            if fault.needs_host:
                host = Host(scratch, bench.folder, fault, rig.reach)
                rig.host = stack.enter_context(closing(host))
            yield Client(rig, peers)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def judge(client: Client, result: Result, story: Callable[[], None]) -> Result:
    rig = client.rig
    try:
        story()
    except Enough:
        pass
    except Broken as error:
        result.broken = error
    except Exception:  # an answer so wrong that the client could not go on
        result.broken = Broken(Promise.STORAGE, traceback.format_exc(-3))
    finally:
        rig.kill()
        if not client.has_ended:
            processes.kill(rig.orphans())
    result.log = "\n".join(rig.log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:])
    result.struck, result.checks = rig.struck, client.checker.checks
    result.unfinished = Counter(client.checker.unfinished.values())
    return result


def work(client: Client, result: Result) -> None:
    workload = result.fault.workload
    if prepare := PREPARATIONS.get(workload):
        prepare(client)
    try:
        client.rig.start()
    except Lost:
        client.recover()
    use_model(client, "first")
    if not prepare and workload != next(iter(WORKLOADS)):
        result.passes_in_common = client.rig.passes.copy()
    WORKLOADS[workload](client)
    result.passes = client.rig.passes.copy()


def conclude(client: Client) -> None:
    client.repeat_everything()
    client.rest()
    client.surely(client.checker.at_rest)
    _each_takes_a_turn(client)
    if client.rig.host:  # which the new daemon has reached by now
        client.checker.on_the_host()
    client.rig.kill()
    client.checker.while_dead()
    client.checker.databases()
    client.has_ended = True


def _each_takes_a_turn(client: Client) -> None:
    waiting = [row["id"] for row in client.surely(client.checker.listed) if not row["closed"]]
    while waiting:
        faults = len(client.rig.struck), client.rig.refusals
        sent = {id: client.send(id, "Still there?") for id in waiting}
        client.rest()
        turns = {id: client.get(f"/sessions/{id}/inputs/{sent[id]}")["turn"] for id in waiting}
        waiting = [id for id, turn in turns.items() if not turn or turn["state"] != "completed"]
        if faults == (len(client.rig.struck), client.rig.refusals):
            client.require(Promise.STORAGE, not waiting, f"sessions {waiting} can take no turn")


def warm_up(bench: Bench) -> None:
    """The launchers' first daemon is no fork, so it must not be killed or started again."""
    fault = Fault(NONE, "conversation")
    with staged(bench, Disk, fault, One(fault, bench.seed)) as client:
        work(client, Result(fault))
        client.checker.at_rest()
        client.rig.stop()


def play(client: Client, fault: Fault, seed: int) -> Result:
    rig, result = client.rig, Result(fault)

    def story() -> None:
        work(client, result)
        if fault.mode == MIXED:
            rig.strikes = One(Fault(NONE, fault.workload), seed)
        client.peers.released.set()
        client.rest()
        if rig.host:
            rig.host.disarm()
            client.checker.on_the_host()
        client.restart()  # what was acknowledged after the fault must last too
        conclude(client)

    judge(client, result, story)
    result.passes |= Counter(set(rig.passes))  # background work may pass a point only afterwards
    if fault.mode == FULL and not rig.refusals:  # the request needed no new space
        result.struck = []
    if fault.mode == KILL_FAR:
        result.struck = [fault] * rig.host.has_fired
    return result
