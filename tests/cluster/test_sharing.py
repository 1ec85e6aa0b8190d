"""Any node serves any call."""

import asyncio
from collections import Counter

import pytest

from tests.checkouts.repository import make_repository
from tests.cli.programs import Shell
from tests.support.harness import scripted
from tests.support.rpc import RpcError, eventually, text_of
from tests.support.scripted_agent import script

pytestmark = pytest.mark.real


@pytest.fixture
async def nodes(cluster):
    """Three nodes that started together on an empty database, and have heard of each other."""
    started = await cluster.start("a", "b", "c")

    async def acquainted():
        return [len((await node.post("system.status"))["nodes"]) for node in started] == [3] * 3

    await eventually(acquainted)
    return started


def prompts(nodes):
    return [len(node.received("session/prompt")) for node in nodes]


async def test_start_on_one_stream_on_the_second_and_approve_on_the_third(nodes):
    first, second, third = [await node.connect() for node in nodes]
    turn = first.begin_turn(script("say('before '); say(ask())"))
    await second.session_with(status="running")
    await second.call("session.subscribe", sessionId="s", after=0)
    await third.call("approval.subscribe")
    await eventually(lambda: third.notifications("approval.update"))
    waiting = second.begin("session.wait", sessionId="s")
    await third.decide("allow")
    assert (await turn)["output"] == "before o2" and await waiting == await turn
    await second.event(event="completed")
    assert second.events == first.events == await third.log()
    assert (await third.turn("again"))["output"] == "echo: again"
    assert prompts(nodes) == [2, 0, 0]


async def test_the_same_key_at_three_nodes_at_once_is_one_turn(nodes):
    sockets = [await node.connect() for node in nodes]
    for round_ in range(15):
        params = {"taskPrompt": "once", "provider": "scripted", "idempotencyKey": str(round_)}
        params |= {"sessionId": f"s{round_}"} if round_ % 2 else {}
        turns = await asyncio.gather(*(each.call("session.start", **params) for each in sockets))
        assert turns[0] == turns[1] == turns[2] and turns[0]["success"]
    assert sum(prompts(nodes)) == 15


async def test_messages_to_shared_sessions_from_every_node_keep_each_log_whole(nodes):
    sockets = [await node.connect() for node in nodes]
    sends = [each.turn(f"{n}", name) for n in range(5) for name in "wxyz" for each in sockets]
    assert all(turn["success"] for turn in await asyncio.gather(*sends))
    for name in "wxyz":
        log = await sockets[0].log(name)
        assert [event["offset"] for event in log] == list(range(1, len(log) + 1))
        order = [e["event"] for e in log if e.get("event") in ("started", "completed")]
        assert order == ["started", "completed"] * 15


async def test_decide_racing_transfer_across_nodes_has_one_winner(nodes):
    token = await nodes[0].add_user("alice")
    await nodes[0].add_user("bob")
    staging, deciding, transferring = [await node.connect(token) for node in nodes]
    outcomes = Counter()
    for round_ in range(100):
        same = {"approvalId": (await staging.call("approval.stage", title="deploy"))["approvalId"]}
        calls = [
            deciding.call("approval.decide", **same, decision="allow"),
            transferring.call("approval.transfer", **same, toUser="bob"),
        ]
        replies = await asyncio.gather(*calls[:: 1 if round_ % 2 else -1], return_exceptions=True)
        assert [type(reply) for reply in replies].count(RpcError) == 1, replies
        history = (await staging.call("approval.get", **same))["history"]
        outcomes[tuple(entry["event"] for entry in history)] += 1
    assert outcomes.keys() == {("STAGED", "ALLOWED"), ("STAGED", "TRANSFERRED")}


async def test_a_stuck_turn_is_diagnosed_and_cancelled_from_another_node(nodes):
    first, second, _ = [await node.connect() for node in nodes]
    stuck = """
        print('stuck here', file=sys.stderr, flush=True)
        update('tool_call', toolCallId='t', title='build', status='in_progress'); cancelled.wait()
    """
    turn = first.begin_turn(script(stuck))
    await second.session_with(waitingOn="tool")
    assert "stuck here" in (await second.call("session.logs", sessionId="s"))["stderr"]
    assert (await second.call("session.close", sessionId="s"))["closed"]
    assert (await turn)["status"] == "cancelled"


async def test_files_are_fetched_through_any_node(nodes, cluster):
    first, second, _ = [await node.connect() for node in nodes]
    repository = str(make_repository(cluster.shared / "shop"))
    making = script("Path('big').write_bytes(bytes(range(256)) * 20_000); say('made')")
    turn = await first.turn(making, workingDirectory=repository, isolation="worktree")
    rest = (
        await nodes[2]
        .http()
        .get(turn["artifacts"][0]["downloadUrl"], headers={"Range": "bytes=256-"})
    )
    assert (rest.status_code, rest.content) == (206, bytes(range(256)) * 19_999)
    assert "b/big" in (await second.call("session.diff", sessionId="s"))["patch"]
    assert (await second.refusal("session.delete", sessionId="s")).code == "CONFLICT"
    assert (await second.call("session.delete", sessionId="s", discardChanges=True))["deleted"]


async def test_revocation_reaches_every_node(nodes):
    token = await nodes[0].add_user("alice")
    alice = await nodes[1].connect(token)
    await alice.turn(script("cancelled.wait()"), wait=False)
    await eventually(lambda: sum(prompts(nodes)))
    await nodes[2].post("user.disable", name="alice")
    await alice.websocket.wait_closed()
    await eventually(lambda: nodes[1].received("session/cancel"))


async def test_a_session_goes_to_a_node_that_has_its_provider_and_room(cluster):
    (small,) = await cluster.start("small", runtime={"max_live": 1})
    (special,) = await cluster.start("special", providers={"special": scripted()})
    socket = await small.connect()

    async def offered():
        return "special" in (await small.probed())

    await eventually(offered)
    assert (await socket.turn("hi", "elsewhere", provider="special"))["output"] == "echo: hi"
    await socket.turn(script("say('busy'); cancelled.wait()"), "first", wait=False)
    await socket.session_with("first", waitingOn="agent")
    assert (await socket.turn("spills over", "second"))["success"]
    assert prompts([small, special]) == [1, 1]
    nowhere = await socket.turn("hi", "third", workingDirectory=str(cluster.shared / "nowhere"))
    assert nowhere["code"] == "WORKSPACE_NOT_FOUND"
    assert (await socket.turn("hi", "fourth", provider="nobody"))["status"] == "unavailable"


async def test_a_lost_notification_only_delays(nodes, cluster):
    # In place of the real function, one that tells nobody.
    cluster.query("CREATE FUNCTION public.pg_notify(text, text) RETURNS void LANGUAGE sql AS ''")
    cluster.query(
        f"ALTER DATABASE {cluster.url.rpartition('/')[2]} SET search_path = public, pg_catalog"
    )
    await asyncio.gather(*(node.restart() for node in nodes))
    first, second, third = [await node.connect() for node in nodes]
    turn = first.begin_turn(script("say(ask())"))
    await second.session_with(status="running")
    await second.call("session.subscribe", sessionId="s", after=0)
    await third.decide("allow")
    assert (await turn)["output"] == "o2"
    await second.event(event="completed")
    assert (await second.turn("from afar"))["output"] == "echo: from afar"


async def test_a_sqlite_store_is_copied_whole(postgres, spawn_bridge):
    old = await spawn_bridge()
    token = await old.add_user("alice")
    alice = await old.connect(token)
    turn = alice.begin_turn("nul \0 é" + script("Path('f').write_text('x'); say(ask())"))
    await alice.decide("allow")
    await alice.turn("doomed", "deleted")
    await alice.call("session.delete", sessionId="deleted")
    await alice.call("schedule.create", name="n", everySeconds=3600, task={"taskPrompt": "x"})
    reads = [
        ("approval.list", {"status": "all"}),
        ("schedule.list", {}),
        ("session.wait", {"sessionId": "s"}),
    ]
    await turn
    before = [await alice.log(), *[await alice.call(name, **params) for name, params in reads]]
    url = postgres.new_database()
    with Shell(old.work, old.environ) as shell:
        assert "locked" in (await shell.run("copy-store", url)).stderr.text
        await old.stop()
        copied = await shell.run("copy-store", url)
        assert copied.status == 0 and "sessions: 1 rows copied and checked" in copied.stderr.text
        assert "not empty" in (await shell.run("copy-store", url)).stderr.text
    old.environ["BRIDGE_DATABASE_URL"] = url
    await old.start()
    alice = await old.connect(token)
    assert [
        await alice.log(),
        *[await alice.call(name, **params) for name, params in reads],
    ] == before
    for session in ("s", "new"):
        await alice.turn("more", session)
    assert text_of(await alice.log()) == "o2echo: more"
