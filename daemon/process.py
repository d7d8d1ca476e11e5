"""The daemon as a process: its log, its signals and its exit status."""

import gc
import linecache
import logging
import os
import resource
import signal
import sys
from collections.abc import Iterator
from logging.handlers import RotatingFileHandler

import trio

from daemon import memory
from daemon.claim import HomeTaken, StartupError, make_home
from daemon.home import Home
from daemon.listening import exposure
from daemon.shutdown import Shutdown
from daemon.supervisor import Options, supervise
from store import crash
from store.database import StorageError

log = logging.getLogger("daemon")

LOG_BYTES_MAX = 4 * 2**20
OLD_LOGS_KEPT = 2
# Not the hard limit, which can be a billion: tools inherit it, and some close or size by each one.
OPEN_FILES_WANTED = 10240


class _PrivateLog(RotatingFileHandler):
    def _open(self):  # type: ignore[no-untyped-def]
        os.close(os.open(self.baseFilename, os.O_CREAT, 0o600))
        return super()._open()

    def emit(self, record: logging.LogRecord) -> None:
        if self.stream and os.fstat(self.stream.fileno()).st_nlink == 0:  # someone has deleted it
            self.stream.close()
            self.stream = None
        if self.stream or os.path.isdir(os.path.dirname(self.baseFilename)):
            super().emit(record)


def _start_log(home: Home) -> None:
    file = _PrivateLog(
        home.log, maxBytes=LOG_BYTES_MAX, backupCount=OLD_LOGS_KEPT, encoding="utf-8"
    )
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(name)s: %(message)s",
        handlers=[file, logging.StreamHandler()],
    )
    for ours in ("daemon", "owners", "store"):  # libraries would log URLs and headers
        logging.getLogger(ours).setLevel(logging.INFO)
    logging.captureWarnings(True)


def _allow_more_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES_WANTED)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _run(options: Options) -> None:
    linecache.clearcache()  # attrs keeps there the source of every method that it has written
    shutdown = Shutdown()

    async def obey_signals() -> None:
        async for _ in signals:
            if shutdown.requested.is_set():  # a second Ctrl-C means now
                shutdown.request(0)
            shutdown.request()

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with trio.open_nursery() as listening:
            listening.start_soon(obey_signals)
            async with trio.open_nursery() as serving:
                url = await serving.start(supervise, options, shutdown)
                memory.give_back()
                gc.freeze()  # the imports are for good: keep them out of every later collection
                log.info("Serving %s at %s (pid %d)", options.home.root, url, os.getpid())
            listening.cancel_scope.cancel()
    log.info("Stopped")


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


def serve(options: Options, *, is_service: bool = False) -> int:
    """Run the daemon in the foreground, and return its exit status."""
    try:
        if crash.ARMED and crash.ARMED not in crash.POINTS:
            raise StartupError(f"CRECHE_CRASH_AT must be one of: {', '.join(sorted(crash.POINTS))}")
        make_home(options.home)
        _start_log(options.home)
    except (StartupError, OSError) as error:
        print(f"creche: cannot start: {error}", file=sys.stderr)
        return 1
    _allow_more_files()
    if warning := exposure(options.host):
        log.warning("%s", warning)
    memory.keep_the_heap_small()
    try:
        trio.run(_run, options)
    except Exception as error:
        for cause in _leaves(error):
            explained = isinstance(cause, StartupError | StorageError | OSError)
            log.error("%s", cause, exc_info=None if explained else cause)
        # A manager would start a failure again and again, for as long as the other daemon ran.
        is_needless = is_service and all(isinstance(cause, HomeTaken) for cause in _leaves(error))
        return 0 if is_needless else 1
    return 0
