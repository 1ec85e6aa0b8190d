import json
from pathlib import Path

import psutil
import pytest

from compat.acp.terminal_requests import TerminalRequest
from contract.approvals import Action
from tests.support.harness import CONFINED, scripted
from tests.support.rpc import eventually
from tests.support.scripted_agent import script

HELPERS = """
def create(command, *args, **params):
    reply = request("terminal/create", command=command, args=args, **params)
    return reply["result"]["terminalId"] if "result" in reply else reply["error"]["message"]
def on(terminal, method):
    reply = request(f"terminal/{method}", terminalId=terminal)
    return reply["result"] if "result" in reply else reply["error"]["code"]
def run(*command, **params):
    terminal = create(*command, **params)
    on(terminal, "wait_for_exit")
    return on(terminal, "output")
"""
AGENT = {"scripted": scripted(HELPERS)}


async def evaluate(socket, expression, permission="full", **params):
    turn = await socket.turn(
        script(f"say(json.dumps({expression}))"), permission=permission, **params
    )
    assert turn["status"] == "completed", turn
    return json.loads(turn["output"])


def terminal_events(socket, event):
    return [e for e in socket.events if e["type"] == "terminal" and e["event"] == event]


def sleepers(directory):
    found = psutil.process_iter(["cwd", "name"])
    return [p for p in found if (p.info["cwd"], p.info["name"]) == (str(directory), "sleep")]


async def test_a_command_runs_once_allowed_and_its_output_reaches_the_agent_and_the_log(
    start_bridge, sandbox
):
    providers = {"scripted": scripted(HELPERS, env={"API_KEY": "12345678"})}
    bridge = await start_bridge(runtime=sandbox, providers=providers)
    socket = await bridge.connect()
    line = 'echo "$A $API_KEY $PWD"; echo é >&2; exit 3'
    code = f"say(json.dumps(run('sh', '-c', {line!r}, env=[dict(name='A', value='a b')])))"
    turn = socket.begin_turn(script(code), workingDirectory=str(bridge.work))
    approval = await socket.decide("allow")
    assert (approval["toolKind"], approval["command"]) == ("execute", f"export A='a b'; {line}")
    assert json.loads((await turn)["output"]) == {
        "output": f"a b 12345678 {bridge.work}\né\n",
        "truncated": False,
        "exitStatus": {"exitCode": 3, "signal": None},
    }
    shown = "".join(event["output"] for event in terminal_events(socket, "output"))
    assert shown == f"a b *** {bridge.work}\né\n"
    assert [e["exitCode"] for e in terminal_events(socket, "exited")] == [3]


async def test_policy_decides_and_one_allow_covers_one_terminal_in_one_turn(start_bridge):
    rule = {"kind": "execute", "command": "touch denied", "action": "deny"}
    bridge = await start_bridge(providers=AGENT, approvals={"rules": [rule]})
    socket = await bridge.connect()
    here = {"workingDirectory": str(bridge.work)}
    refused = "The command was not allowed."
    assert await evaluate(socket, "create('bash', '-c', 'touch denied')", **here) == refused

    code = "ask('touch a'); run('touch', 'a'); say(create('touch a')); ask('touch b')"
    turn = socket.begin_turn(script(code), permission="ask")
    for command, decision in [("touch a", "allow"), ("touch a", "deny"), ("touch b", "allow")]:
        assert (await socket.decide(decision))["command"] == command
    assert (await turn)["output"] == refused
    assert await evaluate(socket, "create('touch b')", "read-only") == refused
    assert [path.name for path in bridge.work.iterdir()] == ["a"]


@pytest.mark.parametrize(
    ("params", "covered"),
    [
        ({"command": "make test"}, True),
        ({"command": "make", "args": ["test"], "cwd": "/work"}, True),
        ({"command": "/bin/bash", "args": ["-lc", "make test"]}, True),
        ({"command": "make test", "env": [{"name": "GIT_PAGER", "value": "cat"}]}, True),
        ({"command": "make test", "env": [{"name": "GIT_PAGER", "value": "./mine"}]}, False),
        ({"command": "make test", "env": [{"name": "PATH", "value": "."}]}, False),
        ({"command": "make test", "cwd": "/elsewhere"}, False),
        ({"command": "./sh", "args": ["-c", "make test"]}, False),
        ({"command": "make test; more"}, False),
    ],
)
def test_an_allow_covers_only_what_was_shown(params, covered):
    home, allowed = Path("/work"), Action(kind="tool", title="", command="make test")
    assert TerminalRequest.read(params, home).is_covered_by(allowed, home) is covered


async def test_bad_requests_are_errors_and_the_turn_goes_on(start_bridge):
    socket = await (await start_bridge(providers=AGENT)).connect()
    calls = (
        "[create(''), create('true', env=[dict(name='A=B', value='')]), create('true\\0'),"
        " create('true', cwd='/no/such'), on('unknown', 'output'), on(create('true'), 'other')]"
    )
    empty, name, null, directory, *codes = await evaluate(socket, calls)
    assert "$.command" in empty
    assert "$.env[0].name" in name
    assert "could not be started" in null
    assert "No such file" in directory
    assert codes == [-32002, -32601]


async def test_output_is_bounded_for_the_agent_and_in_the_log(start_bridge):
    bridge = await start_bridge(providers=AGENT, limits={"terminal_bytes": 1000})
    socket = await bridge.connect()
    whole = "".join(f"{n}\n" for n in range(1, 200001))
    result = await evaluate(socket, "run('seq 200000')")
    assert (result["output"], result["truncated"]) == (whole[-1000:], True)
    assert "".join(e["output"] for e in terminal_events(socket, "output")) == whole[:1000]
    [end] = terminal_events(socket, "exited")
    assert (end["omittedBytes"], end["output"]) == (len(whole) - 1000, whole[-1000:])
    assert (await evaluate(socket, "run('printf 语言', outputByteLimit=4)"))["output"] == "言"


async def test_three_run_at_once_for_one_session_alone_and_end_with_it(start_bridge, sandbox):
    bridge = await start_bridge(runtime=sandbox, providers=AGENT)
    socket = await bridge.connect()
    four = "[create('echo up; sleep 600 & wait') for _ in range(4)]"
    *ids, fourth = await evaluate(socket, four, workingDirectory=str(bridge.work))
    assert "limits.terminals" in fourth
    await eventually(lambda: len(sleepers(bridge.work)) == 3)

    assert await evaluate(socket, f"on({ids[0]!r}, 'kill')", session="other") == -32002
    stop = {"terminalId": ids[0]}
    assert await socket.call("session.stopTerminal", sessionId="other", **stop) == {
        "stopped": False
    }
    alice = await bridge.connect(await bridge.add_user("alice"))
    assert (await alice.refusal("session.terminals", sessionId="s")).code == "NOT_FOUND"
    assert (await alice.refusal("session.stopTerminal", sessionId="s", **stop)).code == "NOT_FOUND"

    for stopped in (True, False):
        reply = await socket.call("session.stopTerminal", sessionId="s", **stop)
        assert reply == {"stopped": stopped}
    assert await evaluate(socket, f"[on({ids[1]!r}, m) for m in ('release', 'output')]") == [
        {},
        -32002,
    ]
    listed = (await socket.call("session.terminals", sessionId="s"))["terminals"]
    assert [(t["terminalId"], t["running"], t["signal"], t["tail"]) for t in listed] == [
        (ids[0], False, "SIGTERM", "up\n"),
        (ids[2], True, None, "up\n"),
    ]
    assert len(sleepers(bridge.work)) == 1
    await socket.call("session.close", sessionId="s")
    await eventually(lambda: not sleepers(bridge.work))


@pytest.mark.parametrize("ending", ["wait_for('/never')", "wait_for('go'); os._exit(1)"])
async def test_a_terminal_ends_with_a_cancelled_turn_or_a_dead_agent(start_bridge, ending):
    bridge = await start_bridge(providers=AGENT)
    socket = await bridge.connect()
    params = {"permission": "full", "workingDirectory": str(bridge.work)}
    turn = socket.begin_turn(script(f"create('sleep 600'); {ending}"), **params)
    await eventually(lambda: sleepers(bridge.work))
    if "go" in ending:
        (bridge.work / "go").touch()
    else:
        await socket.call("session.cancel", sessionId="s")
    await turn
    await eventually(lambda: not sleepers(bridge.work))


async def test_terminals_are_announced(bridge):
    await bridge.probed()
    assert bridge.received("initialize")[0]["params"]["clientCapabilities"]["terminal"] is True


@pytest.mark.real
async def test_a_terminal_is_as_confined_as_its_agent(start_bridge):
    bridge = await start_bridge(runtime=CONFINED, providers=AGENT)
    for token in (None, await bridge.add_user("alice")):
        socket = await bridge.connect(token)
        for command in (
            f"run('cat {bridge.config_file}')",
            f"run('cat lock', cwd='{bridge.data_dir}')",
        ):
            result = await evaluate(socket, command)
            assert result["exitStatus"]["exitCode"] == 1
            assert "No such file" in result["output"]
