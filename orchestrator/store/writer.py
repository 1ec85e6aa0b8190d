"""The thread that commits. All the jobs that are waiting share one transaction."""

import asyncio
import queue
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from contract.errors import BridgeError, Code
from orchestrator.store.database import Database, LeaseLost
from orchestrator.store.news import news_of
from orchestrator.store.queries import Sql
from orchestrator.store.transaction import Tx

logger = structlog.get_logger()

JOBS_PER_COMMIT = 256
RETRY_SECONDS = 0.5
# How long a job goes on trying for rows that other nodes hold. A frozen node lets go before this.
CONTENTION_SECONDS = 6.0

# In place of a lease that has been lost, and not yet replaced.
NO_LEASE = -1


@dataclass(slots=True)
class Job:
    run: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    durable: bool
    # It waits, in order, while the database is away.
    insist: bool
    # The node's lease when it was submitted. None for a job that needs none.
    lease: int | None
    result: Any = None
    error: Exception | None = None


class _Doubt(NamedTuple):
    """A commit whose answer never came."""

    transaction: str
    tx: Tx
    jobs: list[Job]


def unavailable(error: Exception) -> BridgeError:
    cause = str(error.orig).split("\n")[0] if isinstance(error, DBAPIError) else "no lease is held"
    return BridgeError(
        Code.STORE_UNAVAILABLE, f"the store is not available: {cause}", retryable=True
    )


class Writer:
    def __init__(
        self,
        database: Database,
        begin: Callable[[Sql], Tx],
        announce: Callable[[Tx | None, list[Job]], object],
    ) -> None:
        """`announce` gets each committed transaction, and each job once it has an outcome."""
        self._database = database
        self._begin = begin
        self._announce = announce
        self._doubt: _Doubt | None = None
        self._complaint = ""
        self.jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self.lease: int | None = None
        self.insisting = True

    def run(self) -> None:
        """Until None is among the jobs."""
        held: list[Job] = []
        more = True
        connection = None
        while more:
            fresh, more = self._gather(RETRY_SECONDS if held else None)
            waiting = held + fresh
            try:
                connection = connection or self._database.engine.connect()
                self._write(connection, waiting)
                held = []
            except Exception as error:
                if connection:
                    with suppress(DBAPIError):
                        connection.close()
                    connection = None
                held = self._fail(waiting, error, may_hold=more and self.insisting)
        if connection:
            connection.close()

    def _gather(self, patience: float | None) -> tuple[list[Job], bool]:
        """The jobs that are waiting, and whether more may come."""
        jobs: list[Job] = []
        with suppress(queue.Empty):
            while len(jobs) < JOBS_PER_COMMIT:
                job = self.jobs.get(block=not jobs, timeout=patience)
                if job is None:
                    return jobs, False
                jobs.append(job)
        return jobs, True

    def _write(self, connection: Connection, waiting: list[Job]) -> None:
        """Takes jobs off `waiting` as they are announced, so that it holds the rest on an error."""
        self._settle_doubt(connection, waiting)
        size, deadline = len(waiting), time.monotonic() + CONTENTION_SECONDS
        while jobs := waiting[:size]:
            try:
                tx = self._attempt(connection, jobs)
            except Exception as error:
                if not self._database.is_contention(error) or time.monotonic() > deadline:
                    raise
                connection.rollback()
                for job in jobs:
                    job.error = None
                # Fewer locks at a time, and at another moment than the other node tries.
                size = max(size // 2, 1)
                time.sleep(random.uniform(0, 0.005))
                continue
            if tx is None:
                connection.rollback()
            else:
                del waiting[: len(jobs)]
                self._announce(tx, jobs)
        self._complaint = ""

    def _attempt(self, connection: Connection, jobs: list[Job]) -> Tx | None:
        """Commit the jobs that have not failed. None if one failed half-way, to be left out."""
        began, lease = time.perf_counter(), self.lease
        for job in jobs:
            if job.lease == NO_LEASE or job.lease not in (None, lease):
                job.error = unavailable(LeaseLost())
        durable = any(job.durable for job in jobs)
        name = self._database.begin_write(
            connection, None if lease == NO_LEASE else lease, durable=durable
        )
        sql = Sql(connection, writing=True)
        tx = self._begin(sql)
        if not all(job.error or self._run(job, tx, sql) for job in jobs):
            return None
        tx.log.flush()
        if self._database.shared:
            for message in news_of(tx, lease):
                self._database.broadcast(connection, message)
        self._doubt = _Doubt(name, tx, jobs) if name else None
        connection.commit()
        self._doubt = None
        tx.seconds = time.perf_counter() - began
        return tx

    def _run(self, job: Job, tx: Tx, sql: Sql) -> bool:
        """False if the transaction must be undone."""
        changes = sql.changes
        try:
            job.result = job.run(tx)
        except Exception as error:
            if self._database.is_passing(error) or self._database.is_contention(error):
                raise
            job.error = error
            return sql.changes == changes and isinstance(error, BridgeError)
        return True

    def _settle_doubt(self, connection: Connection, waiting: list[Job]) -> None:
        """Records that did commit must not be made again."""
        if (doubt := self._doubt) is None:
            return
        while (committed := self._database.did_commit(connection, doubt.transaction)) is None:
            time.sleep(0.05)
        self._doubt = None
        if committed:
            done = [job for job in waiting if any(job is each for each in doubt.jobs)]
            del waiting[: len(done)]
            self._announce(doubt.tx, done)

    def _fail(self, jobs: list[Job], error: Exception, *, may_hold: bool) -> list[Job]:
        """Announce the failure. Returns the jobs that are to be tried again."""
        database = self._database
        passing = database.is_passing(error) or database.is_contention(error)
        if isinstance(error, LeaseLost):
            self.lease = NO_LEASE
        failure = unavailable(error) if passing or isinstance(error, LeaseLost) else error
        if str(failure) != self._complaint:
            self._complaint = str(failure)
            logger.error("commit failed", cause=self._complaint)
        for job in jobs:
            hold = passing and may_hold and job.insist and job.lease in (None, self.lease)
            job.error = None if hold and job.lease != NO_LEASE else failure
        self._announce(None, [job for job in jobs if job.error])
        return [job for job in jobs if job.error is None]
