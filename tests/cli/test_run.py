"""`acp-bridge run`: its flags, its output, its exit codes and how it stops."""

import json
import signal

import msgspec
import pytest

from bridge.cli import app
from contract.turns import TurnParams
from tests.cli.link import Link
from tests.cli.programs import Shell
from tests.support.scripted_agent import script

HOSTILE = "a\x1b[8m\x1b]0;title\x07\x9b2J\rb\u202ec\x08"
UNTIL_GO = "say('before '); wait_for('go'); say('after')"


async def turn_of(shell, *arguments, **options):
    done = await shell.run("run", "--json", *arguments, **options)
    assert done.status == 0, done.stderr.text
    return json.loads(done.stdout.text)


def test_every_turn_param_has_a_flag():
    flags = {name for each in app["run"].assemble_argument_collection() for name in each.names}
    fields = {field.name for field in msgspec.structs.fields(TurnParams)} - {"task_prompt"}
    assert {f"--{name.replace('_', '-')}" for name in fields} <= flags


async def test_stdout_is_the_answer_and_stderr_names_where_it_came_from(shell, bridge):
    done = await shell.run("run", "hello", "--session", "s1")
    assert (done.status, done.stdout.text) == (0, "echo: hello")
    assert f"Session s1 in {bridge.work}\nProvider scripted" in done.stderr.text


async def test_the_answer_streams_before_the_turn_ends(shell, bridge):
    running = shell.start("run", script(UNTIL_GO))
    await running.stdout.expect("before ")
    (bridge.work / "go").touch()
    assert (await running.finish(), running.stdout.text) == (0, "before after")


async def test_flags_reach_the_turn(shell, bridge):
    (bridge.work / "inner").mkdir()
    (bridge.work / "notes.txt").write_text("attached")
    flags = ["--provider=scripted", "--model=two", "--cwd=inner", "--thread=t", "--timeout=30"]
    flags += ["--agent-mode=plan", '--metadata={"job": 7}', "--attach=notes.txt"]
    turn = await turn_of(shell, "-", *flags, stdin="修复\r\n修复".encode())
    session = await bridge.post("session.get", sessionId=turn["sessionId"])
    assert "修复\r\n修复" in turn["output"]
    assert (turn["metadata"], turn["threadId"]) == ({"job": 7}, "t")
    assert (session["model"], session["agentMode"]) == ("two", "plan")
    assert session["workingDirectory"] == str(bridge.work / "inner")
    assert "notes.txt" in json.dumps(bridge.received("session/prompt"))


async def test_the_permission_flag_holds_for_the_turn(shell):
    done = await shell.run("run", script("ask()"), "--permission=read-only")
    assert done.status == 3
    assert "Waiting" not in done.stderr.text


async def test_a_session_keeps_its_directory_when_continued_from_another(shell, bridge):
    await turn_of(shell, "one", "--session", "s1")
    turn = await turn_of(shell, "two", "--session", "s1", cwd=bridge.root)
    assert turn["workingDirectory"] == str(bridge.work)


async def test_continue_picks_the_session_last_used_in_this_directory(shell, bridge):
    for name, directory in [("old", bridge.work), ("new", bridge.work), ("other", bridge.root)]:
        await bridge.post(
            "session.start", sessionId=name, taskPrompt="hi", workingDirectory=str(directory)
        )
    assert (await turn_of(shell, "again", "--continue"))["sessionId"] == "new"


async def test_a_repeat_under_one_key_shows_the_same_answer_and_runs_nothing(shell, bridge):
    arguments = ["run", "once", "--session", "s1", "--idempotency-key", "k"]
    answers = [(await shell.run(*arguments)).stdout.text for _ in range(2)]
    assert answers == ["echo: once"] * 2
    assert len(bridge.received("session/prompt")) == 1


async def test_no_wait_leaves_the_turn_running(shell):
    assert (await turn_of(shell, script(UNTIL_GO), "--no-wait"))["status"] == "running"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([""], 2, "empty"),
        ([b"\xff"], 2, "UTF-8"),
        (["hi", "--permission", "anything"], 2, "--permission"),
        (["hi", "--timeout", "0"], 2, "timeoutSeconds"),
        (["hi", "--continue", "--session", "s1"], 2, "not both"),
        (["hi", "--attach", "absent"], 2, "Cannot attach absent"),
        (["hi", "--continue"], 2, "no session to continue"),
        (["hi", "--cwd", "absent"], 1, "WORKSPACE_NOT_FOUND"),
        (["hi", "--provider", "nobody"], 1, "PROVIDER_UNAVAILABLE"),
        ([script("raise RpcError(-32603, 'it broke')")], 1, "it broke"),
    ],
)
async def test_what_goes_wrong_has_its_exit_code_and_its_cause(shell, arguments, status, words):
    done = await shell.run("run", *arguments)
    assert (done.status, done.stdout.text) == (status, "")
    assert words in done.stderr.text


async def test_a_pipe_gets_the_exact_answer(shell):
    done = await shell.run("run", script(f"say({HOSTILE!r})"))
    assert done.stdout.data == HOSTILE.encode()


async def test_an_agent_cannot_act_on_the_terminal(shell):
    code = f"""
        say({HOSTILE!r})
        update("tool_call", toolCallId="t", title={HOSTILE!r}, kind="read", status="completed")
        raise RpcError(-32603, {HOSTILE!r})
    """
    done = await shell.run("run", script(code), terminal="stdin stdout stderr")
    assert r"a\x1b[8m\x1b]0;title\x07\x9b2Jb\u202ec\x08" in done.stdout.text
    assert done.stdout.text.replace("\r\n", "").isprintable()


async def test_the_turn_is_seen_through_when_the_reader_of_stdout_leaves(shell, bridge):
    running = shell.start("run", script(UNTIL_GO))
    await running.stdout.expect("before ")
    running.stdout.close()
    (bridge.work / "go").touch()
    assert await running.finish() == 0


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM"])
async def test_stopping_the_command_cancels_the_turn(shell, bridge, how):
    running = shell.start("run", script(UNTIL_GO), "--session=s1", terminal="stdin stderr")
    await running.stdout.expect("before ")
    if how == "Ctrl-C":
        running.type("\x03")
    else:
        running.process.terminate()
    assert await running.finish() == 4
    assert (await bridge.post("session.wait", sessionId="s1"))["status"] == "cancelled"


async def test_stopping_a_queued_turn_leaves_the_running_one_alone(shell, bridge):
    first = await turn_of(shell, script(UNTIL_GO), "--session=s1", "--no-wait")
    queued = shell.start("run", "second", "--session=s1")
    await queued.stderr.expect("queued")
    queued.process.send_signal(signal.SIGINT)
    assert await queued.finish() == 4
    assert (await bridge.post("session.get", sessionId="s1"))["turnId"] == first["turnId"]


async def test_a_second_interrupt_leaves_a_deaf_agent_behind(shell, bridge):
    code = "say('deaf')\nwhile not Path('go').exists(): time.sleep(0.01)"
    running = shell.start("run", script(code))
    await running.stdout.expect("deaf")
    running.process.send_signal(signal.SIGINT)
    await running.stderr.expect("Cancelling")
    running.process.send_signal(signal.SIGINT)
    assert await running.finish() == 4
    assert "without waiting" in running.stderr.text
    (bridge.work / "go").touch()


async def test_a_dropped_connection_loses_and_repeats_nothing(shell, bridge):
    async with Link(bridge.url) as link:
        running = shell.start("run", script(UNTIL_GO), "--url", link.url)
        await running.stdout.expect("before ")
        link.cut_at = b'"delta":"after"'
        (bridge.work / "go").touch()
        assert (await running.finish(), running.stdout.text) == (0, "before after")
        assert link.cut_at is None


async def test_a_bridge_that_is_killed_and_restarted_reports_the_interruption(spawn_bridge):
    bridge = await spawn_bridge()
    with Shell(bridge.work, bridge.environ) as shell:
        running = shell.start("run", script(UNTIL_GO))
        await running.stdout.expect("before ")
        await bridge.kill()
        await bridge.start()
        assert (await running.finish(), running.stdout.text) == (4, "before ")
    assert "INTERRUPTED" in running.stderr.text
