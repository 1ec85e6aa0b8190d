"""Puts the orchestrator together, and owns its tasks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import structlog

from catalog.catalog import Catalog
from compat.sandbox.confinement import Confinement
from contract.errors import BridgeError
from contract.frames import body_budget
from contract.providers import ProviderState
from contract.settings import GatewaySettings, Settings
from orchestrator.accounts.lifecycle import set_owner_tokens
from orchestrator.accounts.service import Accounts
from orchestrator.approvals.service import Approvals
from orchestrator.clock import Clock
from orchestrator.cluster.errands import Errands
from orchestrator.cluster.membership import Membership
from orchestrator.cluster.wakeups import Wakeups
from orchestrator.files.changes import Changes
from orchestrator.gauges import Observers
from orchestrator.placement.router import Router
from orchestrator.schedules.service import Schedules
from orchestrator.sessions.feed import Feed
from orchestrator.sessions.journal import Journal
from orchestrator.sessions.node import Node
from orchestrator.sessions.onsite import OnSite
from orchestrator.sessions.removal import Removal
from orchestrator.sessions.runner import RESTART_SECONDS
from orchestrator.sessions.runners import Runners
from orchestrator.sessions.service import Sessions
from orchestrator.sessions.slots import Slots
from orchestrator.setup import Setup
from orchestrator.signals import Signals, Topic
from orchestrator.status import Status
from orchestrator.store.database import Database
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx
from orchestrator.webhooks.service import Webhooks

logger = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Orchestrator:
    settings: Settings
    catalog: Catalog
    confinement: Confinement
    router: Router
    accounts: Accounts
    sessions: Sessions
    on_site: OnSite
    approvals: Approvals
    schedules: Schedules
    # Its `observers` and `levels` are the figures for metrics.
    status: Status
    # Ends the work in hand. Reads still work afterwards, so that clients can hear how it ended.
    drain: Callable[[asyncio.Event], Awaitable[None]]


@asynccontextmanager
async def open_orchestrator(
    setup: Setup, database: Database, clock: Clock, url: str, owner_tokens: Mapping[str, str | None]
) -> AsyncIterator[Orchestrator]:
    """Recover from the last run and serve. On exit no task, agent or thread is left."""
    settings, catalog = setup.settings, setup.catalog
    signals = Signals(clock)
    feed = Feed()
    observers = Observers()

    def committed(tx: Tx) -> None:
        feed.publish(tx.log.appended)
        for signal in tx.signals:
            signals.fire(*signal)
        observers.note_commit(tx)

    async with AsyncExitStack() as stack:
        store = Store(database, clock, body_budget(settings.limits.frame_bytes), committed)
        stack.push_async_callback(store.close)
        journal = Journal(store)
        stack.callback(journal.flush)
        slots = Slots(settings.runtime.max_live, settings.runtime.max_waiting)
        changes = Changes(settings.limits, setup.private)
        stack.callback(changes.close)
        await store.write(lambda tx: set_owner_tokens(tx, owner_tokens))
        membership = Membership(store, signals, setup.node_name, settings.runtime.lease)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        node = Node(
            settings=settings,
            url=url,
            environ=setup.environ,
            data_dir=setup.data_dir,
            private=setup.private,
            clock=clock,
            signals=signals,
            store=store,
            feed=feed,
            journal=journal,
            slots=slots,
            remote_slots=_remote_slots(settings, catalog),
            catalog=catalog,
            confinement=setup.confinement,
            router=setup.router,
            changes=changes,
            observers=observers,
            membership=membership,
            tasks=tasks,
        )
        runners = Runners(node)
        removal = Removal(node)
        errands = Errands(node)
        sessions = Sessions(node, runners, removal)
        accounts = Accounts(node)
        approvals = Approvals(node)
        schedules = Schedules(node, sessions)
        webhooks = Webhooks(node, setup.environ)
        store.reactors += [approvals.react, schedules.react, webhooks.react]
        for topic, listener in [
            (Topic.WORK, runners.wake),
            (Topic.CLAIMED, runners.attend),
            (Topic.UNCLAIMED, runners.attend),
            (Topic.APPENDED, feed.poke),
            (Topic.DELETED, feed.poke),
        ]:
            stack.enter_context(signals.call(topic, None, listener))
        await membership.join(runners, former=membership.name)
        stack.push_async_callback(membership.leave)
        duties: list[asyncio.Task[NoReturn]] = []
        stack.push_async_callback(_end, duties)
        at_once = asyncio.Event()
        at_once.set()
        stack.push_async_callback(runners.drain, at_once)
        await runners.look_for_work()
        await accounts.keyring.refresh()
        always: list[Callable[[], Awaitable[object]]] = [
            catalog.probe_forever,
            accounts.keyring.refresh_forever,
            runners.spares.keep_forever,
            removal.sweep_forever,
            approvals.expire_forever,
            webhooks.deliver_forever,
            partial(membership.while_leading, schedules.fire_forever),
        ]
        if database.shared:
            wakeups = Wakeups(node, runners)
            always += [partial(membership.keep, runners), errands.answer_forever]
            always += [wakeups.listen_forever, wakeups.look_forever]
        duties += [tasks.create_task(_keep_up(duty)) for duty in always]
        yield Orchestrator(
            settings=settings,
            catalog=catalog,
            confinement=setup.confinement,
            router=setup.router,
            accounts=accounts,
            sessions=sessions,
            on_site=OnSite(node, runners, removal, errands),
            approvals=approvals,
            schedules=schedules,
            status=Status(node, runners),
            drain=runners.drain,
        )


def _remote_slots(settings: Settings, catalog: Catalog) -> dict[str, asyncio.Semaphore]:
    def most(state: ProviderState) -> int:
        if state.metadata.target != "gateway":
            return settings.runtime.max_remote
        return settings.gateways.get(state.id, GatewaySettings("")).max_active

    remote = [state for state in catalog.states() if not state.metadata.local]
    return {state.id: asyncio.Semaphore(most(state)) for state in remote}


async def _end(duties: list[asyncio.Task[NoReturn]]) -> None:
    for duty in duties:
        duty.cancel()
    await asyncio.gather(*duties, return_exceptions=True)


async def _keep_up(duty: Callable[[], Awaitable[object]]) -> NoReturn:
    """A passing fault, such as of the store, must not end a background duty for good."""
    while True:
        try:
            await duty()
        except* BridgeError:
            # The store is away, and has said so.
            pass
        except* Exception:
            logger.exception("background task failed")
        task = asyncio.current_task()
        if task and task.cancelling():
            # The fault came out of its clean-up, in place of the cancellation.
            raise asyncio.CancelledError
        await asyncio.sleep(RESTART_SECONDS)
