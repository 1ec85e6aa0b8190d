"""Reading sessions: who sees them, and what they wait on."""

from tests.support.rpc import eventually
from tests.support.scripted_agent import script


async def test_a_stuck_turn_says_what_it_waits_on(start_bridge):
    bridge = await start_bridge(runtime={"max_live": 1, "max_waiting": 0})
    socket = await bridge.connect()
    steps = script("""
        print('about to think', file=sys.stderr, flush=True)
        wait_for('1')
        update('tool_call', toolCallId='t', title='build', status='in_progress')
        wait_for('2')
        say(ask())
    """)
    turn = socket.begin_turn(steps, workingDirectory=str(bridge.work))
    await socket.session_with(waitingOn="agent")

    async def logged():
        return "about to think" in (await socket.call("session.logs", sessionId="s"))["stderr"]

    await eventually(logged)
    other = socket.begin_turn("hi", "other")
    await socket.session_with("other", waitingOn="slot", status="running")
    (bridge.work / "1").touch()
    await socket.session_with(waitingOn="tool")
    (bridge.work / "2").touch()
    session = await socket.session_with(waitingOn="approval")
    assert session["pendingApprovals"] == [(await socket.decide("allow"))["approvalId"]]
    assert (await turn)["success"] and (await other)["success"]
    await socket.session_with(waitingOn=None, status="idle", turnId=None)


async def test_stderr_can_be_read_after_the_agent_and_the_bridge_have_gone(bridge, socket):
    await socket.turn(script("print('last words', file=sys.stderr, flush=True); os._exit(3)"))
    await bridge.restart()
    assert "last words" in (await bridge.post("session.logs", sessionId="s"))["stderr"]


async def test_another_users_session_looks_like_none(bridge, socket):
    turn = await socket.turn("private")
    alice = await bridge.connect(await bridge.add_user("alice", "admin"))
    for method in ("get", "wait", "events", "logs", "subscribe", "configure"):
        theirs = await alice.refusal(f"session.{method}", sessionId="s")
        assert (theirs.code, theirs.message) == ("NOT_FOUND", "no session 's'")
    assert not (await alice.call("session.delete", sessionId="s"))["deleted"]
    assert (await alice.call("session.list"))["sessions"] == []
    assert (await alice.turn("mine"))["workingDirectory"] != turn["workingDirectory"]
    error = await alice.refusal("session.wait", sessionId="s", turnId=turn["turnId"])
    assert error.code == "NOT_FOUND"


async def test_others_work_only_inside_their_workspaces(start_bridge, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    (tmp_path / "shop-next-door").mkdir()
    (shop / "out").symlink_to(tmp_path)
    workspace = {"path": shop, "users": ["alice"], "model": "two", "permission": "read-only"}
    bridge = await start_bridge(workspaces={"shop": workspace})
    alice = await bridge.connect(await bridge.add_user("alice"))
    bob = await bridge.connect(await bridge.add_user("bob"))
    turn = await alice.turn(script("say(state['model'] + ask())"), workingDirectory=str(shop))
    assert (turn["output"], turn["approvalsDenied"]) == ("twoo3", 1)
    for user, path in [(bob, shop), (alice, shop / "out"), (alice, f"{shop}-next-door")]:
        error = await user.refusal("session.start", taskPrompt="x", workingDirectory=str(path))
        assert error.code == "WORKSPACE_NOT_FOUND"


async def test_list_pages_from_the_last_used_and_filters(bridge, socket):
    for name in "abc":
        await socket.turn(f"  task\n{name}", name, workingDirectory=str(bridge.work))
    await socket.turn("hello", "d", provider="demo")
    await socket.turn("again", "a")
    await socket.call("session.close", sessionId="b")

    async def names(**params):
        page = await socket.call("session.list", **params)
        return "".join(session["sessionId"] for session in page["sessions"]), page["cursor"]

    first, cursor = await names(limit=3)
    assert (first, await names(limit=3, cursor=cursor)) == ("adc", ("b", None))
    assert (await names(status="closed"))[0] == "b"
    assert (await names(status="idle", workingDirectory=str(bridge.work)))[0] == "ac"
    assert (await names(provider="demo"))[0] == "d"
    assert (await socket.call("session.get", sessionId="a"))["title"] == "task a"
    assert (await socket.refusal("session.list", cursor="zz")).code == "INVALID_PARAMS"


async def test_list_searches_ids_and_titles(socket):
    await socket.turn('Fix the "100%" bug', "a")
    await socket.turn("Write docs", "nightly-b")
    for query, found in [
        ("FIX bug", ["a"]),
        ('"100%"', ["a"]),
        ("%", ["a"]),
        ("night", ["nightly-b"]),
    ]:
        page = await socket.call("session.list", query=query)
        assert [session["sessionId"] for session in page["sessions"]] == found
