import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from contract.errors import BridgeError, Code
from orchestrator.clock import Clock
from orchestrator.store import tables
from orchestrator.store.database import locate, open_database
from orchestrator.store.rows import UserRow
from orchestrator.store.store import Store


@pytest.fixture
def database(tmp_path, database_url):
    with closing(open_database(locate(database_url(tmp_path), tmp_path))) as database:
        yield database


@pytest.fixture
async def store(database):
    store = Store(database, Clock(), 100_000, lambda tx: None)
    yield store
    await store.close()


def adding(name, then=None):
    def job(tx):
        tx.accounts.add_user(UserRow(name, "member", tx.now))
        if then:
            raise then

    return job


async def names(store):
    return [user.name for user in await store.read(lambda tx: tx.accounts.users())]


def test_the_migrations_give_the_schema_that_the_queries_expect(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


async def test_a_job_that_fails_half_way_leaves_nothing_and_spoils_no_other(store):
    release = threading.Event()
    holding = store.write(lambda tx: release.wait())
    refusal = BridgeError(Code.CONFLICT, "no")
    jobs = [adding("a"), adding("b", refusal), adding("c", KeyError()), adding("d")]
    sharing_a_commit = [store.write(job) for job in jobs]
    release.set()
    results = await asyncio.gather(holding, *sharing_a_commit, return_exceptions=True)
    assert [isinstance(result, Exception) for result in results[1:]] == [0, 1, 1, 0]
    assert await names(store) == ["a", "d"]


async def test_a_job_runs_even_if_its_caller_has_gone(store):
    store.write(adding("a")).cancel()
    await store.write(lambda tx: None)
    assert await names(store) == ["a"]


@pytest.mark.sqlite
async def test_while_the_store_is_away_changes_are_refused_and_records_wait(store, tmp_path):
    await store.write(
        lambda tx: tx.accounts._sql._connection.exec_driver_sql("PRAGMA busy_timeout=0")
    )
    with closing(sqlite3.connect(tmp_path / "bridge.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        recorded = store.record(adding("recorded"))
        with pytest.raises(BridgeError) as refusal:
            await store.write(adding("refused"))
        assert (refusal.value.code, refusal.value.data) == (
            "STORE_UNAVAILABLE",
            {"retryable": True},
        )
    await recorded
    assert await names(store) == ["recorded"]
