"""Running jobs against the database, off the event loop.

A job is a plain function of a `Tx`. Writing jobs run in the order of submission, on one thread,
and all that are waiting share one commit. A job may be run again after a rollback, so it must
have no effect outside its transaction.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import structlog
from sqlalchemy.exc import DBAPIError

from contract.errors import BridgeError, Code
from orchestrator.clock import Clock
from orchestrator.store.database import CONNECTIONS, Database
from orchestrator.store.queries import Sql
from orchestrator.store.transaction import Reactor, Tx
from orchestrator.store.writer import NO_LEASE, RETRY_SECONDS, Job, Writer, unavailable

T = TypeVar("T")
logger = structlog.get_logger()

MAX_WAITING_JOBS = 20_000


class Store:
    def __init__(
        self, database: Database, clock: Clock, event_budget: int, committed: Callable[[Tx], None]
    ) -> None:
        """`committed` is called on the event loop, before the transaction's jobs return."""
        self.database = database
        self.reactors: list[Reactor] = []
        self._clock = clock
        self._event_budget = event_budget
        self._committed = committed
        self._loop = asyncio.get_running_loop()
        self._closing = False
        self._readers = ThreadPoolExecutor(CONNECTIONS - 1, "store-reader")
        self._writer = Writer(
            database,
            self._tx,
            lambda tx, jobs: self._loop.call_soon_threadsafe(self._announce, tx, jobs),
        )
        self._thread = threading.Thread(target=self._writer.run, name="store-writer")
        self._thread.start()

    @property
    def lease(self) -> int:
        """The fencing number that writes are made under, or `NO_LEASE`.

        A job that was submitted under another lease is refused.
        """
        return self._writer.lease or NO_LEASE

    @lease.setter
    def lease(self, number: int) -> None:
        self._writer.lease = number

    async def read(self, job: Callable[[Tx], T]) -> T:
        """Run `job` on a snapshot that holds every commit announced so far."""
        return await self._loop.run_in_executor(self._readers, self._read, job)

    async def read_patiently(self, job: Callable[[Tx], T]) -> T:
        """The same, but waits while the database is away. For work that no caller could retry."""
        while True:
            try:
                return await self.read(job)
            except BridgeError as error:
                if error.code is not Code.STORE_UNAVAILABLE or not self._writer.insisting:
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    def write(
        self, job: Callable[[Tx], T], *, durable: bool = True, leased: bool = True
    ) -> asyncio.Future[T]:
        """Submit a caller's change. It is refused if the store cannot take it now.

        Cancelling the future does not withdraw the job.
        """
        if self._writer.jobs.qsize() >= MAX_WAITING_JOBS:
            raise BridgeError(Code.OVERLOADED, "the store is behind: try again", retryable=True)
        return self._submit(job, durable, False, self._writer.lease if leased else None)

    def record(self, job: Callable[[Tx], T], *, durable: bool = False) -> asyncio.Future[T]:
        """Submit what has already happened. It waits, in order, until the store can take it."""
        future = self._submit(job, durable, True, self._writer.lease)
        future.add_done_callback(_excuse_refusal)
        return future

    def stop_insisting(self) -> None:
        """From now on, a record that cannot be stored fails like any other job."""
        self._writer.insisting = False

    async def close(self) -> None:
        """Finish the jobs submitted so far."""
        self._closing = True
        self._writer.jobs.put(None)
        await asyncio.to_thread(self._thread.join)
        await asyncio.to_thread(self._readers.shutdown)

    def _submit(
        self, job: Callable[[Tx], T], durable: bool, insist: bool, lease: int | None
    ) -> asyncio.Future[T]:
        if self._closing:
            raise BridgeError(Code.OVERLOADED, "the bridge is shutting down", retryable=True)
        future: asyncio.Future[T] = self._loop.create_future()
        self._writer.jobs.put(Job(job, future, durable, insist, lease))
        return future

    def _read(self, job: Callable[[Tx], T], *, again: bool = True) -> T:
        try:
            with self.database.engine.connect() as connection:
                self.database.begin_read(connection)
                result = job(self._tx(Sql(connection, writing=False)))
                # A rollback would make psycopg forget the statements that it has prepared.
                connection.commit()
                return result
        except DBAPIError as error:
            if again and error.connection_invalidated:
                # The connection may only be one from before the database restarted.
                return self._read(job, again=False)
            if self.database.is_passing(error):
                raise unavailable(error) from error
            raise

    def _tx(self, sql: Sql) -> Tx:
        return Tx(sql, self._clock.now(), self._event_budget, self.reactors)

    def _announce(self, tx: Tx | None, jobs: list[Job]) -> None:
        if tx:
            self._committed(tx)
        for job in jobs:
            if job.future.cancelled():
                continue
            if job.error:
                job.future.set_exception(job.error)
            else:
                job.future.set_result(job.result)


def _excuse_refusal(future: asyncio.Future[T]) -> None:
    """Few wait for a record. The writer has logged why the store refused one; log anything else."""
    error = None if future.cancelled() else future.exception()
    if error and not isinstance(error, BridgeError):
        logger.error("a record failed", exc_info=error)
