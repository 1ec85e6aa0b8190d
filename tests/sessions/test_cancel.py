"""Cancelling, closing and deleting."""

import asyncio
from pathlib import Path

import psutil

from tests.support.harness import scripted
from tests.support.rpc import FINAL, eventually, statuses
from tests.support.scripted_agent import script

UNTIL_CANCELLED = script("say('working'); cancelled.wait()")
PID = script("say(str(os.getpid()))")


def finals(events):
    return [status for status in statuses(events) if status in FINAL]


async def test_cancel_works_on_the_socket_that_waits_for_the_turn(bridge, socket):
    turn = socket.begin_turn(UNTIL_CANCELLED)
    await socket.event(delta="working")
    onlooker = await bridge.connect()
    await onlooker.call("session.subscribe", sessionId="s", after=0)
    assert await socket.call("session.cancel", sessionId="s") == {
        "accepted": True,
        "cancelled": True,
    }
    result = await turn
    assert (result["success"], result["status"], result["output"]) == (
        False,
        "cancelled",
        "working",
    )
    assert len(bridge.received("session/cancel")) == 1
    assert (await socket.turn("next"))["output"] == "echo: next"
    await onlooker.event(event="completed")
    assert finals(onlooker.events) == ["cancelled", "completed"]
    assert bridge.received("session/load") == []


async def test_cancel_withdraws_a_pending_approval_after_telling_the_agent(bridge, socket):
    await bridge.probed()
    turn = socket.begin_turn(script("say(ask())"))
    approval = await socket.pending_approval()
    await socket.call("session.cancel", sessionId="s")
    assert ((await turn)["status"], (await turn)["output"]) == ("cancelled", "cancelled")
    heard = [message.get("method") or message["result"] for message in bridge.received()]
    assert heard[-2:] == ["session/cancel", {"outcome": {"outcome": "cancelled"}}]
    late = await socket.refusal(
        "approval.decide", approvalId=approval["approvalId"], decision="allow"
    )
    assert (late.code, late.data["status"]) == ("CONFLICT", "cancelled")
    assert finals(await socket.log()) == ["cancelled"]


async def test_an_agent_that_ignores_cancel_is_killed_after_the_grace(start_bridge, clock):
    socket = await (await start_bridge(runtime={"cancel_grace": 500})).connect()
    turn = socket.begin_turn(script("say(str(os.getpid())); time.sleep(1000)"))
    pid = int((await socket.event(type="delta"))["delta"])
    await socket.call("session.cancel", sessionId="s")
    await eventually(lambda: clock.has_timer(500))
    assert (await socket.call("session.get", sessionId="s"))["status"] == "running"
    clock.advance(500)
    assert (await turn)["status"] == "cancelled"
    assert not psutil.pid_exists(pid)
    assert (await socket.turn("next"))["output"] == "echo: next"
    assert finals(await socket.log()) == ["cancelled", "completed"]


async def test_a_cancel_counts_even_if_the_agent_reports_success(socket):
    turn = socket.begin_turn(script("say('working'); cancelled.wait(); stop = 'end_turn'"))
    await socket.event(delta="working")
    await socket.call("session.cancel", sessionId="s")
    assert (await turn)["status"] == "cancelled"


async def test_a_turn_cancelled_during_start_up_never_reaches_the_agent(start_bridge, tmp_path):
    record = tmp_path / "record"
    hung = scripted("HANDLERS['initialize'] = lambda _: time.sleep(1000)", record)
    socket = await (await start_bridge(providers={"scripted": hung})).connect()
    turn = socket.begin_turn("hi")
    await socket.session_with(waitingOn="startup")
    await eventually(record.exists)
    await socket.call("session.cancel", sessionId="s")
    assert (await turn)["status"] == "cancelled"
    assert "session/prompt" not in record.read_text()


async def test_cancel_takes_one_queued_turn_or_the_whole_queue(bridge, socket):
    await socket.turn(UNTIL_CANCELLED, wait=False)
    first, second = [await socket.turn(prompt, wait=False) for prompt in ("first", "second")]
    await eventually(lambda: bridge.received("session/prompt"))
    await socket.call("session.cancel", sessionId="s", turnId=first["turnId"])
    assert (await socket.call("session.get", sessionId="s"))["queued"] == 1
    await socket.call("session.cancel", sessionId="s", clearQueue=True)
    await socket.session_with(status="idle")
    assert finals(await socket.log()) == ["cancelled"] * 3
    assert len(bridge.received("session/prompt")) == 1
    again = await socket.call("session.cancel", sessionId="s", turnId=second["turnId"])
    assert again["cancelled"] is False


async def test_an_unknown_id_is_no_error(socket):
    for method, flag in [("cancel", "cancelled"), ("close", "closed"), ("delete", "deleted")]:
        result = await socket.call(f"session.{method}", sessionId="nobody", threadId="nobody")
        assert result == {"accepted": True, flag: False}


async def test_close_frees_the_agent_and_a_later_message_reopens(bridge, socket):
    pid = int((await socket.turn(PID))["output"])
    running, queued = socket.begin_turn(UNTIL_CANCELLED), socket.begin_turn("never")
    await socket.event(delta="working")
    await socket.session_with(queued=1)
    assert (await socket.call("session.close", sessionId="s"))["closed"]
    assert not psutil.pid_exists(pid)
    assert [turn["status"] for turn in await asyncio.gather(running, queued)] == ["cancelled"] * 2
    assert (await socket.call("session.get", sessionId="s"))["status"] == "closed"
    assert not (await socket.call("session.close", sessionId="s"))["closed"]
    assert (await socket.turn("again"))["output"] == "echo: again"
    assert bridge.received("session/load")[0]["params"]["sessionId"] == f"agent-{pid}"


async def test_delete_erases_all_but_the_approval_history_and_frees_the_id(bridge, socket):
    turn = socket.begin_turn(script("ask(); Path('note').touch(); say('secret words')"))
    approval = await socket.decide("allow")
    scratch = Path((await turn)["workingDirectory"])
    await socket.call("session.subscribe", sessionId="s")
    assert (await socket.call("session.delete", sessionId="s"))["deleted"]
    assert not scratch.exists()
    assert (await socket.refusal("session.events", sessionId="s")).code == "NOT_FOUND"
    ended = await eventually(lambda: socket.notifications("session.unsubscribed"))
    assert ended[0]["code"] == "NOT_FOUND"
    kept = await socket.call("approval.get", approvalId=approval["approvalId"])
    assert (kept["history"], kept["context"]) == (approval["history"], {})
    fresh = await socket.turn("anew", provider="demo")
    assert (await socket.log())[0]["turnId"] == fresh["turnId"]


async def test_delete_leaves_a_directory_that_is_not_the_sessions_alone(bridge, socket):
    scratch = (await socket.turn("hi", "first"))["workingDirectory"]
    await socket.turn("hi", "second", workingDirectory=scratch)
    await socket.turn("hi", "third", workingDirectory=str(bridge.work))
    for session in ("first", "third"):
        await socket.call("session.delete", sessionId=session)
    assert Path(scratch).is_dir() and bridge.work.is_dir()


async def test_deleting_a_running_session_answers_whoever_waits(socket):
    turn = socket.begin_turn(UNTIL_CANCELLED)
    await socket.event(delta="working")
    await socket.call("session.delete", sessionId="s")
    assert (await turn)["status"] == "cancelled"
