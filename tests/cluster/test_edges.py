"""What only goes wrong with a second node, or when a commit's answer is lost."""

import asyncio
import secrets
import signal
import time

import pytest

from tests.checkouts.repository import make_repository
from tests.support.rpc import eventually, text_of
from tests.support.scripted_agent import script

pytestmark = [pytest.mark.real, pytest.mark.timeout(300)]


async def test_a_directory_too_long_for_an_index_is_refused(cluster):
    node, _ = await cluster.start("a", "b")
    directory = cluster.shared.joinpath(*(secrets.token_hex(100) for _ in range(17)))
    socket = await node.connect()
    refusal = await socket.refusal("session.start", taskPrompt="x", workingDirectory=str(directory))
    assert refusal.code == "INVALID_PARAMS"


async def test_one_key_at_two_nodes_is_one_turn_even_if_busy_is_refused(cluster):
    sockets = [await node.connect() for node in await cluster.start("a", "b")]
    await sockets[0].turn("first")
    for key in map(str, range(10)):
        asked = (each.turn("again", idempotencyKey=key, ifBusy="reject") for each in sockets)
        assert len({turn["turnId"] for turn in await asyncio.gather(*asked)}) == 1


async def test_a_worktree_on_a_node_that_is_down_is_not_taken_for_clean(cluster):
    owner, other = await cluster.start("a", "b")
    shop = str(make_repository(cluster.shared / "shop"))
    await (await owner.connect()).turn(
        script("Path('work').touch(); say('done')"), workingDirectory=shop, isolation="worktree"
    )
    await owner.stop()
    owner.data_dir.rename(owner.root / "away")
    socket = await other.connect()
    await asyncio.sleep(2)
    assert (await socket.refusal("session.delete", sessionId="s")).code == "CONFLICT"


async def test_the_inbox_catches_up_after_a_lost_notification(fragile_cluster):
    asker, other = await fragile_cluster.start("a", "b")
    stager, watcher = await asker.connect(), await other.connect()
    await watcher.call("approval.subscribe")
    await stager.call("approval.stage", title="heard")
    await eventually(lambda: watcher.notifications("approval.update"))
    fragile_cluster.query(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'"
    )
    await stager.call("approval.stage", title="missed")
    await eventually(lambda: len(watcher.notifications("approval.update")) == 2)


async def test_a_commit_lost_in_a_crash_is_made_again_though_its_number_is_reused(fragile_cluster):
    cluster = fragile_cluster
    [owner] = await cluster.start("a", runtime={"lease": 60})
    socket = await owner.connect()
    cluster.query(
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "IF NEW.kind = 'delta' "
        f"AND extract(epoch FROM pg_postmaster_start_time()) < {time.time()} "
        "THEN PERFORM pg_sleep(30); END IF; RETURN NULL; END $$"
    )
    cluster.query(
        "CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON events "
        "DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()"
    )
    talk = script("say('first '); wait_for('go'); say('second')")
    await socket.turn(talk, wait=False, workingDirectory=str(cluster.shared))
    await eventually(
        lambda: cluster.query("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
    )
    owner.process.send_signal(signal.SIGSTOP)
    try:
        await asyncio.to_thread(cluster.server.stop)
        await asyncio.to_thread(cluster.server.start)
        for _ in range(5):
            cluster.query("SELECT pg_current_xact_id()")
    finally:
        owner.process.send_signal(signal.SIGCONT)
    await eventually(lambda: cluster.query("SELECT 1 FROM events WHERE kind = 'delta'"))
    (cluster.shared / "go").touch()
    await eventually(lambda: cluster.query("SELECT 1 FROM turns WHERE status = 'completed'"))
    assert text_of(await socket.log()) == "first second"
