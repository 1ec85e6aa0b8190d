"""The official SDKs and acpx, against the demo agent."""

import asyncio
import json
import os
import shlex
import sys
from pathlib import Path

import acp
import pytest
from acp.schema import AllowedOutcome, RequestPermissionResponse, TextContentBlock
from acp.ws import create_websocket_stream

pytestmark = pytest.mark.real


def tool(name):
    return Path(os.environ["ACP_BRIDGE_TOOLS"], name)


async def output_of(bridge, *command):
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=bridge.work,
        env=bridge.environ,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        stdout, stderr = await asyncio.wait_for(process.communicate(), 90)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return process.returncode, stdout.decode(), stderr.decode()


class PythonClient:
    def __init__(self):
        self.seen = {"asked": [], "stops": [], "user_message_chunk": "", "agent_message_chunk": ""}
        self.running = asyncio.Event()

    async def request_permission(self, options, session_id, tool_call, **_):
        self.seen["asked"].append(tool_call.title)
        option = next(option for option in options if option.kind == "allow_once")
        outcome = AllowedOutcome(outcome="selected", option_id=option.option_id)
        return RequestPermissionResponse(outcome=outcome)

    async def session_update(self, session_id, update, **_):
        if update.session_update in self.seen:
            self.seen[update.session_update] += update.content.text
        if getattr(update, "status", None) == "in_progress" and "sleep" in update.title:
            self.running.set()


async def python_sdk(bridge, earlier=None):
    """Does what sdk_client.mjs does."""
    client = PythonClient()
    seen = client.seen
    url = f"{bridge.socket_url}?provider=demo"
    stream = await create_websocket_stream(url, headers=bridge.headers(), max_size=2**20)
    async with acp.connect_to_agent(client, stream) as agent:

        async def prompt(text):
            reply = await agent.prompt(
                session_id=seen["sessionId"], prompt=[TextContentBlock(type="text", text=text)]
            )
            seen["stops"].append(reply.stop_reason)

        async def cancel():
            await client.running.wait()
            await agent.cancel(session_id=seen["sessionId"])

        place = {"cwd": str(bridge.work), "mcp_servers": []}
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        if earlier:
            seen["sessionId"] = earlier
            await agent.load_session(session_id=earlier, **place)
            await prompt("recall")
        else:
            seen["sessionId"] = (await agent.new_session(**place)).session_id
            await prompt("run: touch made")
            await asyncio.gather(prompt("run: sleep 600"), cancel())
    return seen


async def typescript_sdk(bridge, *earlier):
    program = Path(__file__).with_name("sdk_client.mjs")
    url = f"{bridge.socket_url}?provider=demo"
    status, stdout, stderr = await output_of(
        bridge, "node", program, tool("acp-sdk"), url, *earlier
    )
    # The SDK reports on stderr whatever fails its schema.
    assert (status, stderr) == (0, "")
    return json.loads(stdout)


@pytest.mark.parametrize("sdk", [python_sdk, typescript_sdk])
async def test_an_sdk_is_asked_cancels_and_loads_after_a_crash(spawn_bridge, sdk):
    bridge = await spawn_bridge()
    seen = await sdk(bridge)
    assert seen["asked"] == ["touch made", "sleep 600"]
    assert seen["stops"] == ["end_turn", "cancelled"]
    assert (bridge.work / "made").exists()
    await bridge.kill()
    await bridge.start()
    seen = await sdk(bridge, seen["sessionId"])
    assert seen["user_message_chunk"] == "run: touch maderun: sleep 600"
    assert seen["agent_message_chunk"].startswith("The command exited with code 0.")
    assert "1. run: touch made" in seen["agent_message_chunk"]
    assert (seen["asked"], seen["stops"]) == ([], ["end_turn"])


@pytest.mark.parametrize(
    ("flag", "status"), [("--approve-all", "allowed"), ("--deny-all", "denied")]
)
async def test_acpx_answers_a_request_through_stdio(bridge, flag, status):
    agent = shlex.join([sys.executable, "-m", "bridge", "stdio", "--provider", "demo"])
    acpx = tool("acpx") / "node_modules" / ".bin" / "acpx"
    code, stdout, stderr = await output_of(
        bridge, acpx, flag, "--agent", agent, "exec", "run: touch made"
    )
    allowed = status == "allowed"
    assert ("exited with code 0" if allowed else "was not allowed") in stdout, stderr
    assert (code == 0, (bridge.work / "made").exists()) == (allowed, allowed)
    [approval] = (await bridge.post("approval.list", status=status))["approvals"]
    assert approval["command"] == "touch made"
