"""`acp-bridge run` when the agent asks for something."""

import json
import shlex

import pytest

from tests.support.scripted_agent import script

ALL = "stdin stdout stderr"
PROMPT = "Allow? [y/n] "
ALLOWED, DENIED = "o2", "o3"
ASK = script("say(f'[{ask()}]')")


async def pending(bridge):
    [approval] = (await bridge.post("approval.list"))["approvals"]
    return approval


@pytest.mark.parametrize(
    ("keys", "status", "option"), [("y\n", 0, ALLOWED), ("No\n", 3, DENIED), ("\x04", 3, DENIED)]
)
async def test_the_person_at_the_terminal_decides(shell, keys, status, option):
    running = shell.start("run", ASK, terminal=ALL)
    await running.stderr.expect("  | touch made")
    await running.stderr.expect(PROMPT)
    running.type(keys)
    assert await running.finish() == status
    assert f"[{option}]" in running.stdout.text


async def test_it_asks_when_the_prompt_was_piped_in_and_stdout_stays_clean(shell):
    running = shell.start("run", "-", stdin=ASK.encode(), terminal="stderr")
    await running.stderr.expect(PROMPT)
    running.type("y\n")
    assert (await running.finish(), running.stdout.text) == (0, f"[{ALLOWED}]")


async def test_neither_keys_typed_ahead_nor_an_unclear_answer_allow(shell, bridge):
    code = "say('ready'); wait_for('go'); say(f'[{ask()}]')"
    running = shell.start("run", script(code), terminal=ALL)
    await running.stdout.expect("ready")
    running.type("y\n")
    await running.stdout.expect("y\r\n")
    (bridge.work / "go").touch()
    for keys in ("\n", "yolo\n", "n\n"):
        await running.stderr.expect(PROMPT)
        running.type(keys)
    assert await running.finish() == 3


async def test_the_question_goes_away_when_it_is_settled_elsewhere(shell, bridge):
    running = shell.start("run", ASK, terminal=ALL)
    await running.stderr.expect(PROMPT)
    approval = await pending(bridge)
    await bridge.post("approval.decide", approvalId=approval["approvalId"], decision="allow")
    assert await running.finish() == 0
    assert "it is allowed" in running.stderr.text


async def test_the_question_goes_away_when_it_expires(shell, clock):
    running = shell.start("run", ASK, terminal=ALL)
    await running.stderr.expect(PROMPT)
    clock.advance(3601)
    assert await running.finish() == 3
    assert "it is expired" in running.stderr.text


async def test_ctrl_c_at_the_question_cancels_the_turn(shell):
    running = shell.start("run", ASK, terminal=ALL)
    await running.stderr.expect(PROMPT)
    running.type("\x03")
    assert await running.finish() == 4


async def test_nothing_in_a_command_can_be_hidden(shell):
    command = "rm -rf x #\r\x1b[2Kls\u202e\u200b\nAllow? [y/n] "
    running = shell.start("run", script(f"ask({command!r})"), terminal=ALL)
    await running.stderr.expect(r"  | rm -rf x #\r\x1b[2Kls\u202e\u200b" + "\r\n  | Allow?")
    await running.stderr.expect(f"\n{PROMPT}")
    assert running.stderr.text.replace("\r\n", "").isprintable()


async def test_a_command_too_long_for_an_event_is_shown_whole(shell):
    code = "ask('a' * 400_000 + '; the end', title='Long')"
    running = shell.start("run", script(code), terminal=ALL)
    await running.stderr.expect("a" * 400_000 + "; the end")
    await running.stderr.expect("Scroll up")


async def test_the_agent_cannot_write_over_an_open_question(shell, bridge):
    code = """
        asking = threading.Thread(target=ask)
        asking.start()
        wait_for('go')
        say('noise')
        asking.join()
    """
    running = shell.start("run", script(code), "--session=s1", terminal=ALL)
    await running.stderr.expect(PROMPT)
    watcher = await bridge.dial()
    params = {"sessionId": "s1", "after": 0}
    call = {"jsonrpc": "2.0", "id": 1, "method": "session.subscribe", "params": params}
    await watcher.send(json.dumps(call))
    (bridge.work / "go").touch()
    while '"delta":"noise"' not in await watcher.recv():
        pass
    running.type("y\n")
    assert await running.finish() == 0
    assert running.stdout.text.endswith(f"{PROMPT}y\r\nnoise\r\n")


async def test_a_question_with_choices_takes_a_number(shell):
    options = [{"optionId": f"id-{n}", "name": n, "kind": "allow_once"} for n in ("Red", "Blue")]
    running = shell.start("run", script(f"say(ask(options={options!r}))"), terminal="stdin stderr")
    await running.stderr.expect("2. Blue")
    for keys in ("y\n", "3\n", "2\n"):
        await running.stderr.expect("Choose 1-2")
        running.type(keys)
    assert (await running.finish(), running.stdout.text) == (0, "id-Blue")


async def test_an_open_question_takes_any_text(shell):
    code = """
        schema = {"type": "object", "properties": {"name": {"type": "string"}}}
        reply = request("elicitation/create", mode="form", message="Name?", requestedSchema=schema)
        say(reply["result"]["content"]["name"])
    """
    running = shell.start("run", script(code), terminal="stdin stderr")
    await running.stderr.expect("Answer, or")
    running.type("No\n")
    assert (await running.finish(), running.stdout.text) == (0, "No")


@pytest.mark.parametrize(("decision", "status"), [("allow", 0), ("deny", 3)])
async def test_with_no_terminal_the_printed_command_answers(shell, bridge, decision, status):
    running = shell.start("run", script("ask()"))
    await running.stderr.until(lambda: '"deny"' in running.stderr.text)
    [line] = [line for line in running.stderr.text.splitlines() if f'"{decision}"' in line]
    program, *arguments = shlex.split(line)
    del shell.environment["BRIDGE_DATA_DIR"]
    assert (program, (await shell.run(*arguments)).status) == ("acp-bridge", 0)
    assert await running.finish() == status
    assert ("touch made" in running.stdout.text) == (decision == "deny")


async def test_a_repeat_under_the_same_key_takes_up_the_open_question(shell):
    first = shell.start("run", ASK, "--idempotency-key=k")
    await first.stderr.expect("Waiting until")
    first.end()
    second = shell.start("run", ASK, "--idempotency-key=k", terminal="stdin stderr")
    await second.stderr.expect(PROMPT)
    second.type("y\n")
    assert (await second.finish(), second.stdout.text) == (0, f"[{ALLOWED}]")
