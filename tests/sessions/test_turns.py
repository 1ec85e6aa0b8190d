"""A turn, from admission to its result."""

import asyncio

import pytest

from contract.errors import BridgeError
from contract.turns import TurnParams
from orchestrator.store.rows import Execution
from tests.support.rpc import eventually, statuses, text_of
from tests.support.scripted_agent import script

UNTIL_CANCELLED = script("say('working'); cancelled.wait()")


def held_until(gate):
    return script(f"say('working'); wait_for({str(gate)!r})")


async def test_updates_come_before_the_result_and_add_up_to_it(socket):
    turn = await socket.turn(script("say('a'); say('b'); time.sleep(0.1); say('c')"), threadId="t")
    assert (turn["success"], turn["status"], turn["output"]) == (True, "completed", "abc")
    assert (turn["resolvedProviderId"], turn["stopReason"]) == ("scripted", "end_turn")
    assert text_of(socket.events) == "abc"
    assert statuses(socket.events) == ["started", "completed"]
    assert [event["offset"] for event in socket.events] == list(range(1, turn["offset"] + 1))
    assert {(e["sessionId"], e["threadId"], e["turnId"], e["source"]) for e in socket.events} == {
        ("s", "t", turn["turnId"], "client")
    }
    assert "result" in socket.messages[-1]
    assert await socket.log() == socket.events


async def test_only_start_may_leave_out_the_session_id(socket):
    first, second = [await socket.call("session.start", taskPrompt="hi") for _ in range(2)]
    assert first["sessionId"] != second["sessionId"]
    assert first["workingDirectory"] != second["workingDirectory"]
    assert (await socket.refusal("session.message", taskPrompt="hi")).data["param"] == "sessionId"


async def test_without_wait_the_reply_is_the_turn_as_it_stands(bridge, socket):
    gate = bridge.work / "gate"
    turn = await socket.turn(held_until(gate), wait=False)
    assert (turn["status"], turn["success"]) == ("running", True)
    await eventually(lambda: bridge.received("session/prompt"))
    so_far = await socket.call("session.wait", sessionId="s", timeoutSeconds=0.2)
    assert (so_far["status"], so_far["turnId"]) == ("running", turn["turnId"])
    gate.touch()
    done = await socket.call("session.wait", sessionId="s", turnId=turn["turnId"])
    assert (done["status"], done["output"]) == ("completed", "working")
    assert socket.events == []


async def test_turns_of_one_session_run_one_at_a_time_in_order(bridge, socket):
    gate = bridge.work / "gate"
    await socket.turn(held_until(gate), wait=False)
    queued = [await socket.turn(f"turn {n}", wait=False) for n in range(3)]
    assert {turn["status"] for turn in queued} == {"queued"}
    assert (await socket.call("session.get", sessionId="s"))["queued"] == 3
    gate.touch()
    await socket.call("session.wait", sessionId="s")
    events = await socket.log()
    assert text_of(events) == "workingecho: turn 0echo: turn 1echo: turn 2"
    assert [s for s in statuses(events) if s != "queued"] == ["started", "completed"] * 4


async def test_sessions_in_one_directory_run_at_once(bridge, socket):
    def meet(own, other):
        return script(f"Path({own!r}).touch(); wait_for({other!r}); say('met')")

    turns = await asyncio.gather(
        socket.turn(meet("a", "b"), "a", workingDirectory=str(bridge.work)),
        socket.turn(meet("b", "a"), "b", workingDirectory=str(bridge.work)),
    )
    assert [turn["output"] for turn in turns] == ["met", "met"]


async def test_if_busy_reject_names_the_running_turn(socket):
    running = await socket.turn(UNTIL_CANCELLED, wait=False)
    error = await socket.refusal("session.start", sessionId="s", taskPrompt="x", ifBusy="reject")
    assert (error.code, error.data["turnId"]) == ("SESSION_BUSY", running["turnId"])


async def test_if_busy_interrupt_cancels_the_running_turn_and_goes_next(socket):
    running = socket.begin_turn(UNTIL_CANCELLED)
    await socket.event(delta="working")
    await socket.turn("was queued", wait=False)
    assert (await socket.turn("urgent", ifBusy="interrupt"))["output"] == "echo: urgent"
    assert (await running)["status"] == "cancelled"
    await socket.session_with(status="idle")
    assert text_of(await socket.log()) == "workingecho: urgentecho: was queued"


async def test_the_queue_is_bounded(start_bridge):
    socket = await (await start_bridge(limits={"queued_turns": 2})).connect()
    for prompt in (UNTIL_CANCELLED, "1", "2"):
        await socket.turn(prompt, wait=False)
    error = await socket.refusal("session.message", sessionId="s", taskPrompt="3")
    assert (error.code, error.data["limit"]) == ("LIMIT_EXCEEDED", "queuedTurns")
    assert (await socket.turn("urgent", ifBusy="interrupt"))["status"] == "completed"


async def test_a_turn_fails_at_its_time_limit(socket, clock):
    turn = socket.begin_turn(UNTIL_CANCELLED, timeoutSeconds=100)
    await socket.event(delta="working")
    clock.advance(101)
    result = await turn
    assert (result["status"], result["code"], result["output"]) == ("failed", "TIMEOUT", "working")
    assert (await socket.turn("next"))["success"]


async def test_waiting_for_a_person_does_not_count_against_the_time_limit(socket, clock):
    turn = socket.begin_turn(script("say(ask())"), timeoutSeconds=100)
    await socket.pending_approval()
    await eventually(lambda: not clock.has_timer(100))
    clock.advance(1000)
    await socket.decide("allow")
    assert (await turn)["status"] == "completed"


async def test_a_turn_may_not_ask_for_more_time_than_the_server_gives(socket):
    error = await socket.refusal("session.start", taskPrompt="x", timeoutSeconds=3601)
    assert (error.code, error.data["limit"]) == ("LIMIT_EXCEEDED", "turnTimeout")


async def test_usage_is_kept_by_turn_and_by_session(socket):
    prompt = script("say('x'); usage = {'inputTokens': 7, 'outputTokens': 3, 'totalTokens': 10}")
    for _ in range(2):
        usage = (await socket.turn(prompt))["usage"]
        assert usage == {"inputTokens": 7, "outputTokens": 3, "totalTokens": 10}
    assert (await socket.call("session.get", sessionId="s"))["usage"]["totalTokens"] == 20


@pytest.mark.parametrize(
    ("code", "status", "failure"),
    [
        ("say('no'); stop = 'refusal'", "failed", "MODEL_REFUSED"),
        ("say('half'); stop = 'max_tokens'", "failed", "MODEL_LIMIT"),
        ("say('x'); stop = 'cancelled'", "cancelled", "CANCELLED"),
        ("pass", "failed", "NO_OUTPUT"),
        ("say(' ')", "failed", "NO_OUTPUT"),
        ("raise RpcError(-32603, 'boom')", "failed", "AGENT_ERROR"),
        ("os._exit(3)", "failed", "AGENT_EXITED"),
    ],
)
async def test_only_success_is_reported_as_success(socket, code, status, failure):
    turn = await socket.turn(script(code))
    assert (turn["success"], turn["status"], turn["code"]) == (False, status, failure)
    assert turn["error"]
    assert (await socket.turn("next"))["output"] == "echo: next"


async def test_a_long_answer_is_cut_in_the_result_and_whole_in_the_log(start_bridge):
    socket = await (await start_bridge(limits={"output_chars": 10})).connect()
    turn = await socket.turn(script("say('0123456789abc')"))
    assert (turn["output"], turn["outputTruncated"]) == ("0123456789", True)
    assert text_of(socket.events) == "0123456789abc"


async def test_the_model_stays_with_the_session_unless_it_does_not_exist(socket):
    which = script("say(state['model'])")
    assert (await socket.turn(which))["resolvedModel"] == "one"
    assert (await socket.turn(which, model="two"))["output"] == "two"
    assert (await socket.turn(which, model="nope"))["code"] == "MODEL_UNAVAILABLE"
    await socket.call("session.close", sessionId="s")
    assert (await socket.turn(which))["output"] == "two"
    await socket.call("session.configure", sessionId="s", model="one")
    assert (await socket.turn(which))["output"] == "one"


async def test_a_session_keeps_its_directory_and_provider(bridge, socket):
    link = bridge.root / "link"
    link.symlink_to(bridge.work)
    turn = await socket.turn(script("say(os.getcwd())"), workingDirectory=str(link))
    assert turn["output"] == turn["workingDirectory"] == str(bridge.work)
    assert (await socket.turn("same", provider=None, workingDirectory=f"{bridge.work}/"))["success"]
    for other in ({"workingDirectory": str(bridge.root)}, {"provider": "demo"}):
        error = await socket.refusal("session.message", sessionId="s", taskPrompt="x", **other)
        assert error.code == "CONFLICT"


async def test_a_bad_directory_is_refused_and_leaves_no_session(bridge, socket):
    for path, code in [
        (str(bridge.root / "nowhere"), "WORKSPACE_NOT_FOUND"),
        (str(bridge.config_file), "WORKSPACE_NOT_FOUND"),
        ("relative", "INVALID_PARAMS"),
        ("/a\0b", "INVALID_PARAMS"),
    ]:
        error = await socket.refusal("session.start", taskPrompt="x", workingDirectory=path)
        assert error.code == code
    assert (await socket.call("session.list"))["sessions"] == []


async def test_a_directory_that_has_gone_fails_the_turn(bridge, socket):
    (directory := bridge.work / "gone").mkdir()
    await socket.turn("hi", workingDirectory=str(directory))
    directory.rmdir()
    assert (await socket.turn("again"))["code"] == "WORKSPACE_NOT_FOUND"


async def test_metadata_comes_back_with_the_turn_and_is_bounded(socket):
    assert (await socket.turn("hi", metadata={"job": 7}))["metadata"] == {"job": 7}
    error = await socket.refusal("session.start", taskPrompt="x", metadata={"a": "x" * 70_000})
    assert error.data["limit"] == "metadataBytes"


async def test_admission_refuses_a_request_with_no_identity(bridge):
    with pytest.raises(BridgeError, match="needs a user"):
        await bridge.core.sessions.admit(None, TurnParams(task_prompt="x"), Execution())


async def test_session_get_agrees_with_the_log_at_every_moment(socket):
    await socket.turn("first", wait=False)
    turns = asyncio.gather(*(socket.turn(script("say(ask())")) for _ in range(4)))
    snapshots = []
    while not turns.done():
        snapshots.append(await socket.call("session.get", sessionId="s"))
        for approval_id in snapshots[-1]["pendingApprovals"]:
            await socket.call("approval.decide", approvalId=approval_id, decision="allow")
    log = await socket.log()
    for snapshot in snapshots:
        so_far = log[: snapshot["offset"]]
        ended = {e["turnId"] for e in so_far if e.get("event") == "completed"}
        waiting = [
            e["turnId"] for e in so_far if e["type"] == "prompt" and e["turnId"] not in ended
        ]
        approvals = {e["approval"]["approvalId"]: e["approval"] for e in so_far if "approval" in e}
        assert statuses(so_far).count("started") - len(ended) in (0, 1)
        assert snapshot["status"] == ("running" if waiting else "idle")
        assert (snapshot["turnId"], snapshot["queued"]) == (
            next(iter(waiting), None),
            len(waiting[1:]),
        )
        assert snapshot["pendingApprovals"] == [
            k for k, a in approvals.items() if a["status"] == "pending"
        ]
    assert any(snapshot["queued"] for snapshot in snapshots)
