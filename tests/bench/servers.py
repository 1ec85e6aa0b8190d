"""Starting the bridge and its peers, each with a scratch home and the scripted agent."""

import asyncio
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from tests.support import scripted_agent

AGENT = [sys.executable, scripted_agent.__file__]
TOKEN = "benchmark-token-0123456789abcdef"
START_SECONDS = 60


@dataclass
class Server:
    pid: int
    port: int
    home: Path

    def cpu_seconds(self):
        return cpu_seconds(self.pid)


def cpu_seconds(pid):
    """The CPU time of all the process's threads, and of none of its children."""
    # Linux's id for a process's CPU clock. Unlike /proc, it is not rounded to 10 ms.
    return time.clock_gettime((~pid << 3) | 2)


def modules(tool):
    return Path(os.environ["ACP_BRIDGE_TOOLS"], tool, "node_modules")


def bridge(home, port, agents):
    """Default settings, but for room to run all the agents at once."""
    config = home / "config.toml"
    command = msgspec.json.encode(AGENT).decode()
    config.write_text(f"[runtime]\nmax_live = {agents}\n[providers.bench]\ncommand = {command}\n")
    flags = ["--listen", f"127.0.0.1:{port}", "--config", config, "--data-dir", home / "data"]
    return [sys.executable, "-m", "bridge", "serve", *flags], {"BRIDGE_AUTH_TOKEN": TOKEN}


def sandbox_agent(home, port, agents):
    """It runs only agents that it knows, so the scripted one poses as codex."""
    for name in ("codex", "codex-acp"):
        program = home / "bin" / name
        program.write_text(f"#!/bin/sh\nexec {shlex.join(AGENT)}\n")
        program.chmod(0o755)
    # The program itself. Its Node launcher, which is left out, would set the mode on first use.
    [binary] = modules("sandbox-agent").glob("@sandbox-agent/cli-*/bin/sandbox-agent")
    binary.chmod(0o755)
    command = [binary, "server", "--no-token", "--no-telemetry", "-p", str(port)]
    return command, {"SANDBOX_AGENT_REQUIRE_PREINSTALL": "1"}


def stdio_to_ws(home, port, agents):
    node = Path(os.environ["ACP_BRIDGE_TOOLS"], "node/bin/node")
    program = modules("stdio-to-ws") / ".bin/stdio-to-ws"
    return [node, program, "-q", "-p", str(port), shlex.join(AGENT)], {}


@asynccontextmanager
async def running(recipe, agents):
    """A fresh server from one of the recipes above. It and its agents are ended afterwards."""
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as spare:
        home = Path(scratch)
        (home / "bin").mkdir()
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
        spare.close()
        command, variables = recipe(home, port, agents)
        environment = {"HOME": scratch, "PATH": f"{home / 'bin'}:{os.defpath}", **variables}
        log = home / "stderr"
        with log.open("wb") as stderr:
            process = psutil.Popen(
                command, cwd=home, env=environment, stdout=subprocess.DEVNULL, stderr=stderr
            )
        try:
            await _listening(process, port, log)
            yield Server(process.pid, port, home)
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            process.wait()


async def _listening(process, port, log):
    async with asyncio.timeout(START_SECONDS):
        while process.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return
            await asyncio.sleep(0.05)
    raise RuntimeError(f"The server did not start:\n{log.read_text()}")
