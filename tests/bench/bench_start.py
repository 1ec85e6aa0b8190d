"""How long a new session takes to its first text, with each real agent and an instant model."""

import asyncio
import shlex
import statistics
import sys
import threading
import time
from functools import partial
from pathlib import Path

import psutil

from compat.presets import PRESETS
from tests.bench import servers
from tests.bench.figures import print_table, spread
from tests.bench.relay_clients import AcpDialect, BridgeDialect, OverWebSocket
from tests.support import agents
from tests.support.harness import toml
from tests.support.model_stub import ModelStub

TARGET = 5
PROMPT = "[[say hello]]"


def program(agent):
    name, *arguments = PRESETS[agent].command
    return [str(agents.installed_agents() / agent / "bin" / name), *arguments]


def bridge(agent, model, home, port, _):
    """Default settings, with the one agent installed and pointed at the model."""
    (home / "data").mkdir()
    (home / "data" / "agents").symlink_to(agents.installed_agents())
    providers = {name: {"enabled": False} for name in PRESETS}
    providers[agent] = {"env": agents.configure(agent, home, model)}
    (home / "config.toml").write_text(f"providers = {toml(providers)}\n")
    flags = ["--listen", f"127.0.0.1:{port}", "--config", home / "config.toml"]
    command = [sys.executable, "-m", "bridge", "serve", *flags, "--data-dir", home / "data"]
    return command, {"BRIDGE_AUTH_TOKEN": servers.TOKEN}


def stdio_to_ws(agent, model, home, port, count):
    (*command, _), _ = servers.stdio_to_ws(home, port, count)
    # The bridge's preset sets this too. Without it gemini starts a second Node process.
    env = agents.configure(agent, home, model) | {"GEMINI_CLI_NO_RELAUNCH": "true"}
    env["GEMINI_API_KEY"] = "dummy" if agent == "gemini" else ""
    return [*command, shlex.join(program(agent))], env


class BridgeSession(BridgeDialect, OverWebSocket):
    async def first_turn(self, directory):
        headers = {"Authorization": f"Bearer {servers.TOKEN}"}
        await self.connect("/acp", additional_headers=headers)
        turn = await self.call("session.start", taskPrompt=PROMPT, workingDirectory=directory)
        assert turn["success"], turn
        self.push_async_callback(self.call, "session.close", sessionId=turn["sessionId"])


class PeerSession(AcpDialect, OverWebSocket):
    async def first_turn(self, directory):
        await self.connect("/")
        await self.call("initialize", protocolVersion=1, clientCapabilities={})
        self.session_id = (await self.call("session/new", cwd=directory, mcpServers=[]))[
            "sessionId"
        ]
        await self.prompt(PROMPT)

    def text_of(self, params):
        said = params["update"]["sessionUpdate"] == "agent_message_chunk"
        return said and super().text_of(params)


async def until_quiet():
    """A person does not start sessions back to back, and neither server gets to."""
    psutil.cpu_percent()
    for _ in range(60):
        await asyncio.sleep(0.5)
        if psutil.cpu_percent() < 15:
            return


async def first_texts(recipe, kind, runs):
    """Milliseconds for each new session but the first, which sets the agent's home up."""
    times = []
    async with servers.running(recipe, 1) as server:
        (directory := Path(server.home, "project").resolve()).mkdir()
        for _ in range(runs + 1):
            await until_quiet()
            async with kind(server, "") as session:
                began = time.monotonic()
                await session.first_turn(str(directory))
                times.append((next(at for at, text in session.texts() if text) - began) * 1000)
    return times[1:]


async def main(options):
    rows, ratios = [], []
    with ModelStub() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}"
        for agent in [name for name in agents.AGENTS if options.only in name]:
            ours = await first_texts(partial(bridge, agent, url), BridgeSession, options.runs)
            peer = await first_texts(partial(stdio_to_ws, agent, url), PeerSession, options.runs)
            ratios.append(statistics.median(peer) / statistics.median(ours))
            rows.append(
                {
                    "Agent": agent,
                    "acp-bridge, ms": spread(ours, 0),
                    "stdio-to-ws, ms": spread(peer, 0),
                    "Times sooner": f"{ratios[-1]:.1f}",
                }
            )
        model.shutdown()
    if rows:
        print_table(rows)
        print(f"Geometric mean: {statistics.geometric_mean(ratios):.1f} (target: {TARGET})")
    return []
