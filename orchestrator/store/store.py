"""Running jobs against the database, off the event loop.

A job is a plain function of a `Tx`. Writing jobs run in the order of submission, on one thread,
and all that are waiting share one commit. A job may be run again after a rollback, so it must
have no effect outside its transaction.
"""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from contract.errors import BridgeError, Code
from orchestrator.clock import Clock
from orchestrator.store.database import CONNECTIONS, Database
from orchestrator.store.queries import Sql
from orchestrator.store.transaction import Reactor, Tx

T = TypeVar("T")
logger = structlog.get_logger()

JOBS_PER_COMMIT = 256
MAX_WAITING_JOBS = 20_000
RETRY_SECONDS = 0.5


@dataclass(slots=True)
class _Job:
    run: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    durable: bool
    insist: bool
    result: Any = None
    error: Exception | None = None


class Store:
    def __init__(
        self, database: Database, clock: Clock, event_budget: int, committed: Callable[[Tx], None]
    ) -> None:
        """`committed` is called on the event loop, before the transaction's jobs return."""
        self._database = database
        self._clock = clock
        self._event_budget = event_budget
        self._committed = committed
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._closing = False
        self._insisting = True
        self.reactors: list[Reactor] = []
        self._readers = ThreadPoolExecutor(CONNECTIONS - 1, "store-reader")
        self._writer = threading.Thread(target=self._write_all, name="store-writer")
        self._writer.start()

    async def read(self, job: Callable[[Tx], T]) -> T:
        """Run `job` on a snapshot that holds every commit announced so far."""
        return await self._loop.run_in_executor(self._readers, self._read, job)

    def write(self, job: Callable[[Tx], T], *, durable: bool = True) -> asyncio.Future[T]:
        """Submit a caller's change. It is refused if the store cannot take it now.

        Cancelling the future does not withdraw the job.
        """
        if self._jobs.qsize() >= MAX_WAITING_JOBS:
            raise BridgeError(Code.OVERLOADED, "the store is behind: try again", retryable=True)
        return self._submit(job, durable, insist=False)

    def record(self, job: Callable[[Tx], T], *, durable: bool = False) -> asyncio.Future[T]:
        """Submit what has already happened. It waits, in order, until the store can take it."""
        return self._submit(job, durable, insist=True)

    def stop_insisting(self) -> None:
        """From now on, a record that cannot be stored fails like any other job."""
        self._insisting = False

    async def close(self) -> None:
        """Finish the jobs submitted so far."""
        self._closing = True
        self._jobs.put(None)
        await asyncio.to_thread(self._writer.join)
        await asyncio.to_thread(self._readers.shutdown)

    def _submit(self, job: Callable[[Tx], T], durable: bool, *, insist: bool) -> asyncio.Future[T]:
        if self._closing:
            raise BridgeError(Code.OVERLOADED, "the bridge is shutting down", retryable=True)
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.put(_Job(job, future, durable, insist))
        return future

    def _read(self, job: Callable[[Tx], T]) -> T:
        try:
            with self._database.engine.connect() as connection:
                self._database.begin_read(connection)
                return job(self._tx(Sql(connection, writing=False)))
        except OperationalError as error:
            raise _unavailable(error) from error

    def _tx(self, sql: Sql) -> Tx:
        return Tx(sql, self._clock.now(), self._event_budget, self.reactors)

    def _write_all(self) -> None:
        with self._database.engine.connect() as connection:
            held: list[_Job] = []
            more = True
            while more:
                fresh, more = self._gather(RETRY_SECONDS if held else None)
                held = self._write(connection, held + fresh, may_retry=more and self._insisting)

    def _gather(self, patience: float | None) -> tuple[list[_Job], bool]:
        """The jobs that are waiting, and whether more may come."""
        jobs: list[_Job] = []
        try:
            while len(jobs) < JOBS_PER_COMMIT:
                job = self._jobs.get(block=not jobs, timeout=patience)
                if job is None:
                    return jobs, False
                jobs.append(job)
        except queue.Empty:
            pass
        return jobs, True

    def _write(self, connection: Connection, jobs: list[_Job], *, may_retry: bool) -> list[_Job]:
        """Commit the jobs and announce them. Returns those that must be tried again."""
        tx = None
        held = []
        try:
            while jobs and (tx := self._attempt(connection, jobs)) is None:
                connection.rollback()
        except Exception as error:
            connection.rollback()
            passing = isinstance(error, OperationalError)
            failure = _unavailable(error) if isinstance(error, OperationalError) else error
            logger.error("commit failed", cause=str(failure))
            for job in jobs:
                if passing and may_retry and job.insist:
                    held.append(job)
                    job.error = None
                else:
                    job.error = failure
            jobs = [job for job in jobs if job.error]
        self._loop.call_soon_threadsafe(self._announce, tx, jobs)
        return held

    def _attempt(self, connection: Connection, jobs: list[_Job]) -> Tx | None:
        """Commit the jobs that have not failed. None if one failed half-way, to be left out."""
        began = time.perf_counter()
        self._database.begin_write(connection, durable=any(job.durable for job in jobs))
        sql = Sql(connection, writing=True)
        tx = self._tx(sql)
        for job in jobs:
            if job.error:
                continue
            changes = sql.changes
            try:
                job.result = job.run(tx)
            except OperationalError:
                raise
            except Exception as error:
                job.error = error
                if sql.changes != changes or not isinstance(error, BridgeError):
                    return None
        tx.log.flush()
        connection.commit()
        tx.seconds = time.perf_counter() - began
        return tx

    def _announce(self, tx: Tx | None, jobs: list[_Job]) -> None:
        if tx:
            self._committed(tx)
        for job in jobs:
            if job.future.cancelled():
                continue
            if job.error:
                job.future.set_exception(job.error)
            else:
                job.future.set_result(job.result)


def _unavailable(error: OperationalError) -> BridgeError:
    return BridgeError(
        Code.STORE_UNAVAILABLE, f"the store is not available: {error.orig}", retryable=True
    )
