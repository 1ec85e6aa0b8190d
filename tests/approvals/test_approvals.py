"""One person's approvals, through real sockets and pipes."""

import asyncio
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.rpc import RpcError, eventually
from tests.support.scripted_agent import script

# Says the id of the option that it was given: o2 allows once and o3 rejects once.
ASK = script("say(ask('rm -rf build'))")


def asking(kind, path):
    return script(f"say(ask(kind={kind!r}, rawInput={{}}, locations=[{{'path': {str(path)!r}}}]))")


def steps(approval):
    return [(entry["event"], entry["by"]) for entry in approval["history"]]


def answers(bridge):
    return [message["result"] for message in bridge.received() if "result" in message]


def seconds_allowed(approval):
    start, end = (datetime.fromisoformat(approval[key]) for key in ("createdAt", "expiresAt"))
    return round((end - start).total_seconds())


async def test_an_action_waits_until_a_person_allows_it(bridge, socket):
    turn = socket.begin_turn(script("say('Cleaning. '); say(ask('rm -rf build'))"))
    pending = (await socket.event(type="approval"))["approval"]
    assert (pending["status"], pending["level"], pending["kind"]) == ("pending", "P2", "tool")
    assert (pending["command"], pending["assignee"]) == ("rm -rf build", "owner")
    assert pending["context"]["lastMessage"] == "Cleaning. "
    waiting = socket.begin("approval.wait", approvalId=pending["approvalId"])
    assert answers(bridge) == []
    allowed = await socket.decide("allow", comment="fine")
    assert steps(allowed) == [("STAGED", "owner"), ("ALLOWED", "owner")]
    assert allowed["history"][1]["comment"] == "fine"
    assert await waiting == allowed
    assert (await turn)["output"] == "Cleaning. o2"
    assert [e["approval"] for e in socket.events if e["type"] == "approval"] == [pending, allowed]


@pytest.mark.parametrize("ending", ["pass", "stop = 'cancelled'"])
async def test_a_denial_completes_the_turn_and_the_output_says_what_was_refused(socket, ending):
    turn = socket.begin_turn(script(f"ask('rm -rf build'); {ending}"))
    await socket.decide("deny")
    result = await turn
    assert (result["status"], result["approvalsDenied"]) == ("completed", 1)
    assert [result["output"]] == result["refused"] == ["Not done (approval denied): rm -rf build"]


async def test_a_decision_can_be_repeated_but_not_reversed(bridge, socket):
    turn = socket.begin_turn(ASK)
    denied = await socket.decide("deny")
    same = {"approvalId": denied["approvalId"]}
    assert await socket.call("approval.decide", **same, decision="deny") == denied
    assert (await socket.refusal("approval.decide", **same, decision="allow")).code == "CONFLICT"
    assert (await turn)["output"] == "o3"
    assert len(answers(bridge)) == 1


async def test_a_request_made_with_nobody_connected_is_kept(bridge):
    gate = bridge.work / "gate"
    leaving = await bridge.connect()
    await leaving.turn(script(f"wait_for({str(gate)!r}); say(ask())"), wait=False)
    await leaving.drop()
    gate.touch()

    async def listed():
        return (await bridge.post("approval.list"))["approvals"]

    (first_seen,) = await eventually(listed)
    returning = await bridge.connect()
    assert (await returning.decide("allow"))["createdAt"] == first_seen["createdAt"]
    assert (await returning.call("session.wait", sessionId="s"))["output"] == "o2"
    assert len(answers(bridge)) == 1


async def test_a_request_from_before_a_crash_is_closed_and_cannot_be_allowed(spawn_bridge):
    bridge = await spawn_bridge()
    socket = await bridge.connect()
    await socket.turn(ASK, wait=False)
    same = {"approvalId": (await socket.pending_approval())["approvalId"]}
    await bridge.kill()
    await bridge.start()
    socket = await bridge.connect()
    closed = await socket.call("approval.get", **same)
    assert closed["status"] == "cancelled"
    assert "interrupted" in closed["history"][-1]["comment"]
    assert (await socket.refusal("approval.decide", **same, decision="allow")).code == "CONFLICT"


async def test_only_the_deadline_expires_an_approval(start_bridge, clock):
    bridge = await start_bridge(approvals={"timeout": 300})
    socket = await bridge.connect()
    turn = socket.begin_turn(ASK)
    same = {"approvalId": (await socket.pending_approval())["approvalId"]}
    wait = socket.begin("approval.wait", **same, timeoutSeconds=10)
    await eventually(lambda: clock.has_timer(10))
    clock.advance(10)
    assert (await wait)["status"] == "pending"
    clock.advance(291)
    result = await turn
    assert (result["status"], result["output"], result["approvalsExpired"]) == (
        "completed",
        "o3",
        1,
    )
    late = await socket.refusal("approval.decide", **same, decision="allow")
    assert (late.code, late.data["status"]) == ("CONFLICT", "expired")
    seen = [e["approval"]["status"] for e in await socket.log() if e["type"] == "approval"]
    assert (seen, len(answers(bridge))) == (["pending", "expired"], 1)


async def test_an_allow_past_the_deadline_loses_even_before_the_timer_fires(socket, clock):
    turn = socket.begin_turn(ASK)
    await socket.pending_approval()
    clock.jump(3601)
    with pytest.raises(RpcError, match="expired"):
        await socket.decide("allow")
    assert (await turn)["output"] == "o3"


async def test_a_race_between_allow_and_expiry_has_one_winner(socket, clock):
    for round_ in range(20):
        turn = socket.begin_turn(ASK)
        same = {"approvalId": (await socket.pending_approval())["approvalId"]}
        allow = socket.begin("approval.decide", **same, decision="allow")
        await asyncio.sleep(round_ / 4000)
        await eventually(lambda: not clock.has_timer(3600))
        clock.jump(3601)
        (reply,) = await asyncio.gather(allow, return_exceptions=True)
        won = not isinstance(reply, RpcError)
        assert (await turn)["output"] == ("o2" if won else "o3")
        history = steps(await socket.call("approval.get", **same))
        assert history[1:] == [("ALLOWED", "owner") if won else ("EXPIRED", "bridge")]


async def test_expiry_can_end_the_turn_and_kinds_have_their_own_limits(start_bridge, clock):
    approvals = {"timeout": 50, "plan": {"timeout": 500, "on_timeout": "cancel"}}
    socket = await (await start_bridge(approvals=approvals)).connect()
    turn = socket.begin_turn(script("say(ask('Plan', kind='switch_mode', rawInput={}))"))
    approval = await socket.pending_approval()
    assert (approval["kind"], seconds_allowed(approval)) == ("plan", 500)
    clock.advance(501)
    assert ((await turn)["status"], (await turn)["code"]) == ("cancelled", "APPROVAL_EXPIRED")


async def test_an_approval_closes_when_its_agent_dies(socket):
    dying = script("threading.Thread(target=ask).start(); wait_for('die'); os._exit(1)")
    turn = socket.begin_turn(dying)
    approval = await socket.pending_approval()
    Path(approval["context"]["workingDirectory"], "die").touch()
    assert (await turn)["code"] == "AGENT_EXITED"
    assert (await socket.call("approval.get", approvalId=approval["approvalId"]))[
        "status"
    ] == "cancelled"


async def test_a_request_outside_any_turn_is_refused(bridge, socket):
    await socket.turn(script("say('bye'); threading.Timer(0.3, ask).start()"))
    assert await eventually(lambda: answers(bridge)) == [{"outcome": {"outcome": "cancelled"}}]


async def test_a_read_inside_the_directory_is_allowed_and_recorded(bridge, socket):
    turn = await socket.turn(asking("read", "notes.txt"), permission="read-only")
    assert turn["output"] == "o2"
    (recorded,) = (await socket.call("approval.list", status="allowed"))["approvals"]
    assert (recorded["level"], steps(recorded)[-1]) == ("P1", ("ALLOWED", "bridge"))


async def test_a_read_that_leads_out_or_to_the_bridges_own_files_is_not(bridge, socket):
    (bridge.work / "link").symlink_to("/etc")
    for directory, path in [
        (bridge.work, "link/passwd"),
        (bridge.work, "../home"),
        (bridge.root, bridge.data_dir / "bridge.db"),
        (bridge.root, bridge.config_file),
    ]:
        params = {"workingDirectory": str(directory), "permission": "read-only"}
        assert (await socket.turn(asking("read", path), directory.name, **params))["output"] == "o3"


async def test_permission_decides_for_one_turn_and_configure_for_the_session(socket):
    assert (await socket.turn(ASK, permission="full"))["output"] == "o2"
    assert (await socket.turn(asking("edit", "a.py"), permission="edit"))["output"] == "o2"
    for protected in (".git/hooks/pre-commit", ".Claude/settings.json"):
        turn = socket.begin_turn(asking("edit", protected), permission="edit")
        await socket.decide("deny")
        assert (await turn)["output"] == "o3"
    await socket.call("session.configure", sessionId="s", permission="read-only")
    assert (await socket.turn(ASK))["output"] == "o3"


async def test_a_tighter_permission_holds_at_once_and_a_looser_one_does_not(bridge, socket):
    twice = script("say(ask()); say(ask())")
    turn = socket.begin_turn(twice)
    await socket.pending_approval()
    await socket.call("session.configure", sessionId="s", permission="full")
    await socket.decide("allow")
    await socket.event(delta="o2")
    await socket.pending_approval()
    await socket.call("session.configure", sessionId="s", permission="read-only")
    assert (await turn)["output"] == "o2o3"


async def test_the_inbox_starts_with_what_is_pending_and_is_private(bridge, socket):
    await socket.turn(ASK, wait=False)
    same = {"approvalId": (await socket.pending_approval())["approvalId"]}
    alice = await bridge.connect(await bridge.add_user("alice", "admin"))
    for each in (socket, alice):
        await each.call("approval.subscribe")
    await eventually(lambda: socket.notifications("approval.update"))
    assert (await alice.refusal("approval.decide", **same, decision="allow")).code == "NOT_FOUND"
    await socket.decide("deny")
    await eventually(lambda: len(socket.notifications("approval.update")) == 2)
    assert [a["status"] for a in socket.notifications("approval.update")] == ["pending", "denied"]
    assert (await alice.call("approval.list", status="all"))["approvals"] == []
    assert alice.notifications("approval.update") == []


async def test_pending_approvals_are_bounded_and_listed_in_pages(start_bridge):
    socket = await (await start_bridge(limits={"pending_approvals": 3})).connect()
    many = script("for n in range(4): threading.Thread(target=ask).start()\ncancelled.wait()")
    await socket.turn(many, wait=False)
    assert "already pending" in (await socket.pending_approval(status="denied"))["reason"]
    first = await socket.call("approval.list", limit=2)
    rest = await socket.call("approval.list", limit=2, cursor=first["cursor"])
    assert (len(first["approvals"]), len(rest["approvals"]), rest["cursor"]) == (2, 1, None)


async def test_an_allow_that_cannot_be_passed_on_counts_as_a_refusal(socket):
    only_always = [{"optionId": "a", "name": "Always", "kind": "allow_always"}]
    turn = await socket.turn(script(f"ask('make', options={only_always})"), permission="full")
    assert turn["approvalsDenied"] == 1
    assert turn["output"] == "Not done (it cannot be allowed just once): make"
