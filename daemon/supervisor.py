"""The whole nursery tree. Each owner starts after those it needs, and stops before them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import trio
from attrs import Factory, frozen

from daemon.claim import claim
from daemon.home import Home
from daemon.http.app import run_http
from daemon.http.call import Daemon
from daemon.http.guards import Access
from daemon.http.keyring import Keyring
from daemon.listening import LOOPBACK
from daemon.shutdown import DISPLACED_DRAIN_SECONDS, Shutdown
from owners.common.bus import Bus
from owners.common.identity import Clock, wall_clock
from owners.extensions.schedule import Schedule
from owners.extensions.webhooks import Webhooks
from owners.extensions.work import Work
from owners.family.extensions import Extension
from owners.family.handle import run_family
from owners.family.storage import Surveyor
from owners.oauth.handle import run_oauth
from owners.runtime.handle import run_runtime
from owners.session.live.spool import Spool
from owners.settings.handle import run_settings
from owners.workspace.browsing import Browser
from store.owner import run_store
from store.tables import (
    approvals,
    conversation,
    environments,
    images,
    inbox,
    logins,
    operations,
    policies,
    requests,
    search,
)

EXTENSIONS: tuple[type[Extension], ...] = (Work, Schedule, Webhooks)

SCHEMAS = (
    conversation.SCHEMA,
    operations.SCHEMA,
    images.SCHEMA,
    inbox.SCHEMA,
    environments.SCHEMA,
    requests.SCHEMA,
    search.SCHEMA,
    logins.SCHEMA,
    policies.SCHEMA,
    approvals.SCHEMA,
    *(extension.schema for extension in EXTENSIONS),
)


@frozen
class Options:
    home: Home
    port: int | None = None
    """None takes the last port if it is free, and otherwise any."""
    access: Access = Factory(Access)
    clock: Clock = wall_clock
    host: str = LOOPBACK


@asynccontextmanager
async def _running(owner: Callable[..., Awaitable[None]], *args: object) -> AsyncIterator[Any]:
    async with trio.open_nursery() as nursery:
        yield await nursery.start(owner, *args)
        nursery.cancel_scope.cancel()


async def supervise(
    options: Options,
    shutdown: Shutdown,
    *,
    task_status: trio.TaskStatus[str] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve until `shutdown` is requested. Reports the URL once everything is recovered."""
    home, clock = options.home, options.clock
    bus, spool = Bus(), Spool(home.spool, clock)
    stop_at_once = partial(shutdown.request, DISPLACED_DRAIN_SECONDS)
    async with (
        claim(home) as own,
        _running(run_store, home.database, SCHEMAS, own.held, stop_at_once) as store,
        _running(run_settings, home.root, own.held, own.key) as settings,
        _running(run_oauth, store, settings, clock, own.key, shutdown.requested) as oauth,
        _running(
            run_runtime, store, settings, clock, home.root, own.tokens, oauth.tokens.bearer
        ) as runtime,
        _running(run_family, runtime, bus, spool, EXTENSIONS) as family,
    ):
        browser, surveyor = Browser(runtime.programs, home.root), Surveyor(store, home.root)
        daemon = Daemon(
            own,
            Keyring(own, clock),
            shutdown,
            clock,
            store,
            settings,
            family,
            bus,
            spool,
            browser,
            surveyor,
            runtime,
            oauth,
        )
        async with _running(run_http, daemon, options.access, options.host, options.port) as http:
            await trio.to_thread.run_sync(own.announce, http.url)
            task_status.started(http.url)
            await shutdown.requested.wait()
            with shutdown.deadline:
                await family.drain()  # admissions, clocks, turns, session streams, kernels
                bus.close()
                await http.drain()
                await oauth.tokens.wait_idle()
        if store.displaced:
            raise store.displaced
