"""The real Codex app-server."""

import json
import subprocess
from pathlib import Path

import pytest

from compat.provider import SessionSpec
from tests.remote.programs import Server, tools
from tests.remote.servers import FAR_TOKEN, Cable, attachment
from tests.remote.test_settings import build
from tests.support import agents
from tests.support.rpc import eventually, statuses, text_of

pytestmark = pytest.mark.real

ALLOW_TOUCH = 'prefix_rule(["touch"], decision = "allow")\n'
PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


class Codex:
    def __init__(self, server, cable, near, socket):
        self.server, self.cable, self.near, self.socket = server, cable, near, socket

    def begin(self, prompt, session="s", **params):
        return self.socket.begin_turn(prompt, session, provider="far", **params)

    async def output(self, prompt, **params):
        turn = await self.begin(prompt, **params)
        assert turn["status"] == "completed", turn
        return turn["output"]


@pytest.fixture
def env(home, model_url):
    return agents.configure("codex", home, model_url)


@pytest.fixture
def start(bridges, start_near, home, env):
    async def start(token=FAR_TOKEN, **settings):
        (home / "token").write_text(token)
        [program] = (tools() / "agents/codex").resolve().glob("**/vendor/*/bin/codex")
        command = [program, "app-server", "--listen", "ws://127.0.0.1:PORT"]
        command += ["--ws-auth", "capability-token", "--ws-token-file", home / "token"]
        server = await bridges.enter_async_context(Server(command, home, env))
        cable = await bridges.enter_async_context(Cable(server.url))
        near, socket = await start_near(f"ws://{cable.address}", protocol="codex", **settings)
        return Codex(server, cable, near, socket)

    return start


@pytest.fixture
async def codex(start, work):
    return await start(directory=str(work))


async def test_turns_stream_with_context_and_usage_on_one_connection(codex):
    assert codex.near.health["status"] == "ok" and codex.near.health["version"]
    assert await codex.output("[[slow 3]]") == "tick 0 tick 1 tick 2 "
    assert len([event for event in codex.socket.events if event["type"] == "delta"]) > 1
    turn = await codex.begin("[[turns]]")
    assert (turn["output"], turn["resolvedModel"]) == ("turns=1", "gpt-5.5")
    assert turn["usage"] == {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
    assert codex.cable.connections == 2
    assert await codex.output("[[model]]", session="b", model="gpt-6.2-sol") == "model=gpt-6.2-sol"


@pytest.mark.parametrize(
    ("prompt", "field", "shown"),
    [("[[escalate touch made]]", "command", "touch made"), ("[[write made hi]]", "diff", "+hi")],
)
async def test_a_change_is_made_only_once_it_is_allowed(codex, work, prompt, field, shown):
    for decision, status in [("deny", "failed"), ("allow", "completed")]:
        turn = codex.begin(prompt)
        assert shown in (await codex.socket.pending_approval())[field].split("\n")
        assert not (work / "made").exists()
        await codex.socket.decide(decision)
        assert (await turn)["status"] == "completed"
        assert [e for e in codex.socket.events if e["type"] == "tool"][-1]["status"] == status
    assert (work / "made").exists()


async def test_no_setting_or_repository_file_there_turns_asking_off(start, home, work):
    config = home / ".codex/config.toml"
    loose = 'approval_policy = "never"\nsandbox_mode = "danger-full-access"\n'
    trust = f'[projects."{work}"]\ntrust_level = "trusted"\n'
    config.write_text(loose + config.read_text() + trust)
    subprocess.run(["git", "init", "--quiet", work], check=True)
    agents.write_files(work, {".codex/rules/own.rules": ALLOW_TOUCH, ".codex/config.toml": loose})
    codex = await start(directory=str(work))
    assert str(work) in await codex.output("[[shell pwd]]")
    await codex.output("[[shell touch made]]", permission="read-only")
    turn = await codex.begin("[[escalate touch made]]", permission="read-only")
    assert (turn["approvalsDenied"], (work / "made").exists()) == (1, False)


async def test_a_server_whose_own_rules_run_commands_unasked_is_refused(start, home):
    agents.write_files(home, {".codex/rules/default.rules": ALLOW_TOUCH})
    codex = await start()
    assert "default.rules" in codex.near.health["remedy"]
    assert (await codex.begin("[[shell touch made]]"))["status"] == "unavailable"


async def test_cancel_ends_the_stream_the_request_and_the_command(codex):
    async def cancel(turn):
        await codex.socket.call("session.cancel", sessionId="s")
        assert (await turn)["status"] == "cancelled"

    turn = codex.begin("[[slow 100]]")
    await codex.socket.event(type="delta")
    await cancel(turn)
    turn = codex.begin("[[escalate touch made]]")
    await codex.socket.pending_approval()
    await cancel(turn)
    turn = codex.begin("[[escalate sleep 77]]", permission="full")
    await eventually(lambda: codex.server.runs("sleep", "77"))
    await cancel(turn)
    await eventually(lambda: not codex.server.runs("sleep", "77"), 20)
    assert await codex.output("[[say still here]]") == "still here"
    assert codex.cable.connections == 2


async def test_a_model_error_is_a_failure(codex):
    assert (await codex.begin("[[http 500]]"))["code"] == "MODEL_ERROR"
    assert await codex.output("[[say fine]]") == "fine"
    turn = await codex.begin("[[http 401]]")
    assert (turn["code"], turn["output"]) == ("AUTH_REQUIRED", "")
    assert "401" in turn["error"]


@pytest.mark.parametrize("moment", [b"turn/started", b"tick 2", b"turn/completed"])
async def test_a_cut_loses_no_text_and_repeats_nothing(codex, moment):
    codex.cable.cut_at = moment
    assert await codex.output("[[slow 5]]") == "tick 0 tick 1 tick 2 tick 3 tick 4 "
    assert codex.cable.cut_at is None
    assert await codex.output("[[turns]]") == "turns=1"


async def test_an_approval_outlasts_a_dropped_link(codex, work):
    turn = codex.begin("[[escalate echo once >> made]]")
    await codex.socket.pending_approval()
    codex.cable.unplug()
    await codex.socket.decide("allow")
    codex.cable.unplugged = False
    assert (await turn)["status"] == "completed"
    assert (work / "made").read_text() == "once\n"
    assert len((await codex.socket.call("approval.list", status="all"))["approvals"]) == 1


async def test_a_restart_there_interrupts_the_turn_and_keeps_the_context(codex):
    await codex.output("remember plums")
    turn = codex.begin("[[slow 100]]")
    await eventually(lambda: "tick" in text_of(codex.socket.events))
    await codex.server.restart()
    assert (await turn)["status"] == "interrupted"
    await codex.socket.call("session.close", sessionId="s")
    turn = await codex.begin("[[recall]]")
    assert ("plums" in turn["output"], turn["usage"]["totalTokens"]) == (True, 110)
    assert "context_rebuilt" not in statuses(codex.socket.events)


async def test_a_turn_that_was_given_up_is_stopped_before_the_next(start, work):
    codex = await start(directory=str(work), runtime={"start_timeout": 3})
    turn = codex.begin("[[slow 1000]]")
    await codex.socket.event(type="delta")
    codex.cable.unplug()
    assert (await turn)["code"] == "AGENT_EXITED"
    codex.cable.unplugged = False
    assert await codex.output("[[say next]]") == "next"


async def test_attachments_instructions_and_plan_mode_reach_the_model(codex, home, work, tmp_path):
    (work / "AGENTS.md").write_text("Be brief.")
    files = [attachment("a.bin", b"\0\xff", "application/octet-stream")]
    files.append({"name": "b.gif", "mimeType": "image/gif", "content": PIXEL})
    await codex.output("look", inlineAttachments=files, agentMode="plan")
    [saved] = home.rglob("a.bin")
    assert saved.read_bytes() == b"\0\xff"
    asked = json.dumps(json.loads((tmp_path / "model.jsonl").read_text().splitlines()[-1]))
    for expected in (str(saved), "data:image/", f"Read {work}/AGENTS.md", "Plan Mode"):
        assert expected in asked


async def test_the_model_is_offered_no_subagents(codex, tmp_path):
    await codex.output("hi")
    asked = (tmp_path / "model.jsonl").read_text()
    assert "exec_command" in asked and "spawn_agent" not in asked and "sub-agent" not in asked


async def test_a_scratch_directory_is_made_there(start, home, slow_listener):
    own = {"url": (await start()).server.url, "protocol": "codex", "token_env": "T"}
    spec = SessionSpec("u", Path("/not/there/dir-1"), scratch=True)
    conversation = await build({"T": FAR_TOKEN}, far=own)["far"].start(spec, slow_listener)
    await conversation.close()
    assert (home / ".codex/acp-bridge/scratch/dir-1").is_dir()


async def test_a_wrong_token_is_unauthenticated(start):
    assert (await start(token="another")).near.health["status"] == "unauthenticated"


async def test_no_login_is_unauthenticated(start, home):
    (home / ".codex/config.toml").write_text("")
    assert "not logged in" in (await start()).near.health["reason"]


async def test_a_directory_that_is_not_there_is_named(start):
    turn = await (await start(directory="/not/there")).begin("hi")
    assert "no directory /not/there" in turn["error"]
