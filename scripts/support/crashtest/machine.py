"""What this machine can do to a daemon, and the workers that do it."""

import os
import queue
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Self

from attrs import frozen

from crashtest import disks, host, torn, trial
from crashtest.disks import Disk, LoopDisk, SmallDisk, SmallTornDisk, TornDisk
from crashtest.faults import CUT, DROP, EIO, FULL, KILL_FAR, MIXED, NONE, SYNC_CUT, TORN, Fault
from crashtest.record import Promise
from crashtest.rig import Launchers
from crashtest.strikes import Mixed, One, Strikes
from crashtest.trial import Bench, Result

IN_NAMESPACE = "CRASHTEST_NAMESPACE"
STATES_PER_RECORDING_MAX = 150
OPEN_FILES_WANTED = 10240


def enter_mount_namespace() -> None:
    """So that no mount is seen by, or left on, the rest of the machine."""
    unshare = ["unshare", "-m" if os.geteuid() == 0 else "-Urm"]
    if IN_NAMESPACE in os.environ or shutil.which("unshare") is None:
        return
    if subprocess.run([*unshare, "true"], capture_output=True).returncode == 0:
        os.execvpe("unshare", [*unshare, *sys.orig_argv], os.environ | {IN_NAMESPACE: "1"})


def _can_mount(kind: type[Disk]) -> bool:
    if IN_NAMESPACE not in os.environ:
        return False
    with tempfile.TemporaryDirectory() as scratch:
        try:
            kind(Path(scratch)).close()
        except (OSError, subprocess.SubprocessError):
            return False
    return True


def _build_sync_library(folder: Path) -> Path | None:
    source, library = Path(__file__).with_name("syncs.c"), folder / "syncs.so"
    try:
        subprocess.run(["cc", "-shared", "-fPIC", "-pthread", "-o", library, source], check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return library


@frozen
class Job:
    faults: Sequence[Fault]
    """One, or torn states of one workload."""
    sabotage: str | None = None
    must_break: Promise | None = None
    """For a control, which ends once that is broken."""


def jobs_of(faults: Sequence[Fault], sabotage: str | None) -> list[Job]:
    """The long ones come first, so that no worker is left with one at the end."""
    recordings = dict[str, list[list[Fault]]]()
    for fault in (fault for fault in faults if fault.mode == TORN):
        own = recordings.setdefault(fault.workload, [[]])
        if len(own[-1]) >= STATES_PER_RECORDING_MAX and fault.state <= own[-1][-1].state:
            own.append([])
        own[-1].append(fault)
    singles = sorted((f for f in faults if f.mode != TORN), key=lambda f: not f.needs_host)
    batches = [batch for own in recordings.values() for batch in own]
    return [Job(batch, sabotage) for batch in (*batches, *([fault] for fault in singles))]


class Machine:
    def __init__(self, workers: int, seed: int) -> None:
        self.seed, self._workers, self._stack = seed, workers, ExitStack()
        scratch = tempfile.TemporaryDirectory(prefix="creche-crash-")
        self._folder = Path(self._stack.enter_context(scratch)).resolve()
        has_loop, has_tmpfs = _can_mount(LoopDisk), _can_mount(SmallDisk)
        if has_tmpfs:  # no mode needs a real disk, or its waits
            disks.run("mount", "-t", "tmpfs", "-o", "mode=700", "tmpfs", self._folder)
            self._stack.callback(disks.run, "umount", "--lazy", self._folder)
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, OPEN_FILES_WANTED), hard))
        library = _build_sync_library(self._folder)
        no_loop = not has_loop and "needs root, unshare, mkfs.ext4 and a loop device"
        no_library = not library and "needs a C compiler, as cc"
        no_ssh = not (host.SSHD and shutil.which("ssh")) and "needs OpenSSH's client and server"
        if not no_ssh:
            host.prepare(self._folder)
        lacks = {
            CUT: no_loop,
            SYNC_CUT: no_loop or no_library,
            TORN: no_library,
            EIO: no_library,
            FULL: not has_tmpfs and "needs root or user namespaces, and unshare",
            DROP: no_ssh,
            KILL_FAR: no_ssh,
        }
        self.unavailable = {mode: why for mode, why in lacks.items() if why}
        self._disks = {CUT: LoopDisk, SYNC_CUT: LoopDisk, FULL: SmallDisk}
        self._disks[EIO] = LoopDisk if has_loop else TornDisk  # a cut exposes a false success
        self._disks[MIXED] = SmallTornDisk if has_tmpfs else TornDisk
        self._launchers = self._stack.enter_context(closing(Launchers(library, workers)))
        self.points, self._is_stopping = self._launchers.points, False
        with self._launchers.lend() as launcher:
            trial.warm_up(Bench(launcher, self._folder, seed, None))
        self._pool = self._stack.enter_context(ThreadPoolExecutor(workers))

    def lack(self, fault: Fault) -> str | None:
        """Why this machine cannot try it."""
        needs = DROP if fault.needs_host else TORN if fault.mode == MIXED else fault.mode
        return self.unavailable.get(needs)

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Result]]:
        """Each result comes as soon as it is known. A job is drawn only when a worker is free."""

        def work(job: Job) -> None:
            try:
                for result in self._run(job):
                    news.put((job, result))
                news.put(None)
            except BaseException as error:
                news.put(error)

        news, jobs = queue.SimpleQueue[tuple[Job, Result] | BaseException | None](), iter(jobs)
        busy = len([self._pool.submit(work, job) for job in islice(jobs, self._workers)])
        while busy:
            if isinstance(item := news.get(), BaseException):
                raise item
            if item:
                yield item
            elif job := next(jobs, None):
                self._pool.submit(work, job)
            else:
                busy -= 1

    def _run(self, job: Job) -> Iterator[Result]:
        with self._launchers.lend() as launcher, ExitStack() as stack:
            bench = Bench(launcher, self._folder, self.seed, job.sabotage)
            results = stack.enter_context(closing(self._results(bench, job)))
            for result in results:
                yield result
                if self._is_stopping or (result.broken and result.broken.promise == job.must_break):
                    break

    def _results(self, bench: Bench, job: Job) -> Iterator[Result]:
        if (fault := job.faults[0]).mode == TORN:
            yield from torn.run(bench, job.faults)
        elif fault.mode == NONE and TORN not in self.unavailable:
            yield torn.rehearse(bench, fault)
        else:
            kind, strikes = self._staging(fault)
            with trial.staged(bench, kind, fault, strikes) as client:
                result = trial.play(client, fault, self.seed)
            yield result

    def _staging(self, fault: Fault) -> tuple[type[Disk], Strikes]:
        """A power cut after a kill shows whether the recovery relied on what was never synced."""
        if fault.mode == MIXED:
            return self._disks[MIXED], Mixed(fault, self.seed, self.unavailable)
        strikes = One(fault, self.seed, can_cut=not (fault.needs_host or CUT in self.unavailable))
        otherwise = LoopDisk if strikes.second_mode == CUT else Disk
        return self._disks.get(fault.mode, otherwise), strikes

    def __enter__(self) -> Self:
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        return self

    def __exit__(self, error_kind: object, *_: object) -> None:
        if error_kind is KeyboardInterrupt:
            print("\nStopping after the trials under way.", file=sys.stderr)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: None)  # they must be left to unmount
        self._is_stopping = True
        self._stack.close()
