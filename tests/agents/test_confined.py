"""Each real agent at work inside bubblewrap."""

import sys

import pytest

from tests.support import agents
from tests.support.harness import ACCOUNTS
from tests.support.rpc import eventually

pytestmark = pytest.mark.real

# Serves no tools, and leaves a mark once it has been asked for them.
MCP_SERVER = """
import json, os, sys
for line in sys.stdin:
    call = json.loads(line)
    reply = {"error": {"code": -32601, "message": "Method not found"}}
    if call.get("method") == "initialize":
        result = {"capabilities": {"tools": {}}, "serverInfo": {"name": "docs", "version": "1"}}
        reply = {"result": result | {"protocolVersion": call["params"]["protocolVersion"]}}
    elif call.get("method") == "tools/list":
        open(os.environ["MARK"], "w").write(os.environ["TEAM"])
        reply = {"result": {"tools": []}}
    if "id" in call:
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **reply}), flush=True)
"""


@pytest.mark.parametrize("account", ACCOUNTS)
async def test_an_agent_works_for_the_owner_and_for_another_user(
    open_chat, agent, env, home, model_url, repository, tmp_path, account
):
    homes = {"owner": home, "alice": tmp_path / "data/homes/alice"}
    (tmp_path / "server.py").write_text(MCP_SERVER)
    mark = repository / "mark"
    server = {
        "command": [sys.executable, "-IS", tmp_path / "server.py"],
        "env": {"MARK": mark},
    }
    workspace = {"path": repository, "users": ["alice"], "env": {"TEAM": "red"}}
    config = {"workspaces": {"w": workspace | {"mcp": {"docs": server}}}}
    chat = await open_chat(agent, config | {"launcher": ACCOUNTS[account]}, env=env)
    agents.configure(agent, homes["alice"], model_url)
    tokens = {"owner": None, "alice": await chat.bridge.add_user("alice")}

    for user, token in tokens.items():
        chat.socket = await chat.bridge.connect(token)
        # Codex runs this in a sandbox of its own, and would end the turn well even if that failed.
        asks = agent in ("opencode", "hermes", "claude")
        shown = await chat.output("[[shell pwd]]", permission="full" if asks else "read-only")
        assert str(repository) in shown

        line = f"cat {chat.bridge.config_file} > {user}; printenv HOME TEAM >> {user}"
        await chat.output(f"[[escalate {line}]]", permission="full")
        assert (repository / user).read_text().split() == [str(homes[user]), "red"]

        # Gemini starts no MCP server in a directory that it does not trust.
        if agent != "gemini":
            await eventually(lambda: mark.exists() and mark.read_text() == "red")
            mark.unlink()
        assert "terminal" not in {event["type"] for event in chat.socket.events}
        await chat.socket.call("session.close", sessionId="s")
