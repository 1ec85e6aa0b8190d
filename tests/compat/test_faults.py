"""Faults that other clients have met, through a real socket and real pipes."""

import pytest

from tests.support.harness import scripted
from tests.support.rpc import eventually, statuses, text_of
from tests.support.scripted_agent import script

MIB = 1024 * 1024


async def with_agent(start_bridge, tmp_path, setup, **config):
    """A bridge whose scripted agent first runs `setup`, and a socket to it."""
    providers = {"scripted": scripted(setup, tmp_path / "work" / "received.jsonl")}
    bridge = await start_bridge(providers=providers, **config)
    await bridge.probed()
    return bridge, await bridge.connect()


async def test_a_line_of_five_mebibytes_is_read(socket):
    turn = await socket.turn(
        script(f"""
        update("tool_call", toolCallId="t", status="completed", rawOutput="x" * {5 * MIB})
        say("done")
        """)
    )
    assert (turn["status"], turn["output"]) == ("completed", "done")
    offset = (await socket.event(type="tool"))["offset"]
    whole = await socket.call("session.event", sessionId="s", offset=offset)
    assert len(whole["output"]) == 5 * MIB


async def test_an_endless_line_fails_its_turn_and_no_other(start_bridge):
    socket = await (await start_bridge(limits={"agent_line_bytes": MIB})).connect()
    await socket.turn("before", "other")
    turn = await socket.turn(script("while True: raw(b'x' * 65536)"))
    assert (turn["status"], turn["code"]) == ("failed", "LIMIT_EXCEEDED")
    assert f"{MIB} bytes (limits.agent_line_bytes)" in turn["error"]
    assert (await socket.turn("after", "other"))["output"] == "echo: after"
    assert (await socket.turn("again"))["output"] == "echo: again"


async def test_a_flood_on_stderr_is_drained_and_an_exit_is_explained(start_bridge, tmp_path):
    flood = f"sys.stderr.write('x' * {10 * MIB}); sys.stderr.flush()"
    _, socket = await with_agent(start_bridge, tmp_path, flood)
    assert (await socket.turn("hello"))["status"] == "completed"
    turn = await socket.turn(script("say('partial'); os.write(2, b'last words\\n'); os._exit(3)"))
    assert (turn["code"], turn["output"]) == ("AGENT_EXITED", "partial")
    assert "code 3" in turn["error"]
    assert turn["error"].endswith("last words")
    assert len(turn["error"]) < 1000


async def test_an_exit_is_noticed_though_a_child_holds_the_pipes(socket):
    code = "import subprocess; subprocess.Popen(['sleep', '600']); os._exit(4)"
    assert "code 4" in (await socket.turn(script(code)))["error"]


async def test_lines_that_are_not_messages_go_to_the_log(socket):
    turn = await socket.turn(script("raw(b'banner\\n[1]\\n\\n{\"a\": 1}\\n'); say('fine')"))
    assert turn["output"] == "fine"
    logs = await socket.call("session.logs", sessionId="s")
    assert logs["stderr"] == 'banner\n[1]\n{"a": 1}\n'


async def test_characters_survive_being_written_a_byte_at_a_time(socket):
    text = "你好 😀\u2028end"
    turn = await socket.turn(
        script(f"""
        for byte in json.dumps(json.loads(chunk_line({text!r})), ensure_ascii=False).encode():
            raw(bytes([byte]))
            time.sleep(0.001)
        raw(b"\\n")
        """)
    )
    assert turn["output"] == text
    for events in (socket.events, await socket.log()):
        assert [event["delta"] for event in events if event["type"] == "delta"] == [text]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (r"raw(chunk_line('a\ud83d') + chunk_line('\ude00b'))", "a😀b"),
        (r"say('a\ud83d'); request('ping'); say('\ude00b')", "a😀b"),
        (r"say('a\ud83d'); say('b')", "a\ufffdb"),
        (r"say('\ude00a\ud83d')", "\ufffda\ufffd"),
        (r"raw(chunk_line('a?b').replace(b'?', b'\xff'))", "a\ufffdb"),
    ],
)
async def test_broken_text_is_mended_and_replays_after_a_restart(bridge, socket, code, expected):
    assert (await socket.turn(script(code)))["output"] == expected
    await bridge.restart()
    assert text_of(await (await bridge.connect()).log()) == expected


async def test_half_a_pair_in_a_prompt_a_command_or_a_comment_harms_nothing(bridge, socket):
    assert (await socket.turn("a\ud83d"))["output"] == "echo: a\ufffd"
    turn = socket.begin_turn(script(r"say(ask('touch \ud83d'))"))
    approval = await socket.decide("allow", comment="ok \ude00")
    assert approval["command"] == "touch \ufffd"
    assert approval["history"][-1]["comment"] == "ok \ufffd"
    assert (await turn)["output"] == "o2"
    before = await socket.log()
    await bridge.restart()
    assert (await bridge.post("session.events", sessionId="s"))["events"] == before


async def test_deeply_nested_input_does_not_poison_the_log(socket):
    code = """
    for depth in (200, 800, 950, 100_000):
        nested = b"[" * depth + b"]" * depth
        raw(update_line("tool_call", toolCallId="t", rawInput="?").replace(b'"?"', nested))
    say("fine")
    """
    assert (await socket.turn(script(code)))["output"] == "fine"
    assert statuses(await socket.log())[-1] == "completed"


async def test_updates_outside_a_turn_are_kept_and_do_not_reopen_it(start_bridge, tmp_path):
    setup = """
    def new(_):
        reply = line(id=state["request"], result={"sessionId": state["session"]})
        raw(reply + update_line("available_commands_update", availableCommands=[{"name": "go"}]))
        raise Replied
    HANDLERS["session/new"] = new
    """
    _, socket = await with_agent(start_bridge, tmp_path, setup)
    turn = await socket.turn(
        script(f"""
        raw(b"".join(chunk_line(f"{{i}} ") for i in range(100)) + reply_line())
        wait_for("{tmp_path}/late")
        say("late")
        raise Replied
        """)
    )
    assert turn["output"] == "".join(f"{i} " for i in range(100))
    await socket.call("session.subscribe", sessionId="s")
    (tmp_path / "late").touch()
    late = await socket.event(delta="late")
    assert late["turnId"] is None
    log = await socket.log()
    assert [e["commands"][0]["name"] for e in log if e["type"] == "commands"] == ["go"]
    assert (log[-2]["event"], log[-1]) == ("completed", late)
    assert (await socket.call("session.wait", sessionId="s"))["output"] == turn["output"]


async def test_an_answer_that_trails_an_empty_reply_belongs_to_the_turn(socket, monkeypatch):
    monkeypatch.setattr("compat.acp.conversation.LINGER_SECONDS", 30)
    code = "raw(reply_line()); time.sleep(0.05); say('after all'); raise Replied"
    turn = await socket.turn(script(code))
    assert (turn["status"], turn["output"]) == ("completed", "after all")


RESUMING = """
HANDLERS["session/resume"] = HANDLERS.pop("session/load")
HANDLERS["initialize"] = lambda _: {
    "protocolVersion": 1, "agentCapabilities": {"sessionCapabilities": {"resume": {}}}
}
"""
NULL_REPLY = 'HANDLERS["session/load"] = lambda params: load(params) and None'


@pytest.mark.parametrize("setup", [NULL_REPLY, RESUMING], ids=["load", "resume"])
async def test_replayed_history_is_not_logged_again(start_bridge, tmp_path, setup):
    _, socket = await with_agent(start_bridge, tmp_path, setup)
    await socket.turn("one")
    await socket.turn("two")
    await socket.call("session.close", sessionId="s")
    assert (await socket.turn("three"))["output"] == "echo: three"
    log = await socket.log()
    assert text_of(log) == "echo: oneecho: twoecho: three"
    assert "context_rebuilt" not in statuses(log)


async def test_a_failed_load_is_announced_and_the_mode_is_set_again(start_bridge, tmp_path):
    bridge, socket = await with_agent(start_bridge, tmp_path, 'del HANDLERS["session/load"]')
    await socket.turn("remember this", agentMode="plan", model="two")
    await socket.call("session.close", sessionId="s")
    assert "remember this" in (await socket.turn("go on"))["output"]
    assert "context_rebuilt" in statuses(socket.events)
    *_, load, new, model, mode, prompt = bridge.received()
    assert (load["method"], new["method"]) == ("session/load", "session/new")
    assert (model["params"]["modelId"], mode["params"]["modeId"]) == ("two", "plan")
    assert prompt["method"] == "session/prompt"


async def test_a_load_that_only_claims_success_is_found_out(start_bridge, tmp_path):
    setup = """
    def forgetful(_):
        HANDLERS["session/prompt"] = lambda _: {"stopReason": "refusal"}
        return {}
    HANDLERS["session/load"] = forgetful
    """
    _, socket = await with_agent(start_bridge, tmp_path, setup)
    await socket.turn("remember this")
    await socket.call("session.close", sessionId="s")
    turn = await socket.turn("go on")
    assert (turn["success"], turn["code"]) == (False, "CONTEXT_LOST")
    assert "remember this" in (await socket.turn("once more"))["output"]
    assert "context_rebuilt" in statuses(socket.events)


def asking(*kinds):
    options = [{"optionId": f"id{i}", "name": f"N{i}", "kind": k} for i, k in enumerate(kinds)]
    return script(f"say(ask(options={options}))")


@pytest.mark.parametrize(
    ("kinds", "decision", "chosen"),
    [
        (["allow_always", "reject_always", "reject_once", "allow_once"], "allow", "id3"),
        (["allow_always", "reject_always", "reject_once", "allow_once"], "deny", "id2"),
        (["allow_always", "allow_once"], "deny", "cancelled"),
        (["allow_always", "reject_once"], "allow", "id1"),
        ([], "allow", "cancelled"),
    ],
)
async def test_options_are_chosen_by_kind_and_never_always(socket, kinds, decision, chosen):
    turn = socket.begin_turn(asking(*kinds))
    await socket.decide(decision)
    assert (await turn)["output"] == chosen


async def test_several_ways_to_allow_need_a_choice_even_with_full_permission(socket):
    turn = socket.begin_turn(asking(*["allow_once"] * 4), permission="full")
    approval = await socket.pending_approval()
    assert approval["kind"] == "question"
    assert [choice["label"] for choice in approval["choices"]] == ["N0", "N1", "N2", "N3"]
    await socket.refusal("approval.decide", approvalId=approval["approvalId"], decision="allow")
    await socket.decide("allow", answer="id2")
    assert (await turn)["output"] == "id2"


@pytest.mark.parametrize(
    "withdrawal", ["raw(line(method='$/cancel_request', params={'requestId': 0}))", "os._exit(1)"]
)
async def test_a_request_that_the_agent_drops_is_closed(socket, tmp_path, withdrawal):
    turn = socket.begin_turn(
        script(f"""
        threading.Thread(target=ask, daemon=True).start()
        wait_for("{tmp_path}/drop")
        {withdrawal}
        wait_for("{tmp_path}/end")
        """)
    )
    approval = await socket.pending_approval()
    (tmp_path / "drop").touch()
    closed = await socket.call("approval.wait", approvalId=approval["approvalId"])
    assert closed["status"] == "cancelled"
    (tmp_path / "end").touch()
    await eventually(turn.done)
