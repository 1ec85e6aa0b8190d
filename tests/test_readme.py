"""The lines that a newcomer pastes: the README's, and those that the server prints."""

import asyncio
import json
import os
import pty
import re
import sys
from pathlib import Path

import pytest

from tests.support.harness import REPOSITORY

pytestmark = pytest.mark.real


@pytest.fixture
async def bridge(spawn_bridge):
    return await spawn_bridge(environ={"BRIDGE_AUTH_TOKEN": None}, providers={"scripted": None})


async def paste(bridge, commands):
    tools = [
        Path(os.environ["ACP_BRIDGE_TOOLS"], "wscat/node_modules/.bin"),
        Path(sys.executable).parent,
    ]
    path = os.pathsep.join([*map(str, tools), os.environ["PATH"]])
    # wscat leaves as soon as its input ends, so it gets a terminal, as it would from a person.
    keyboard, terminal = pty.openpty()
    shell = await asyncio.create_subprocess_exec(
        *("bash", "-ec", commands),
        env=bridge.environ | {"PATH": path},
        cwd=bridge.work,
        stdin=terminal,
        stdout=asyncio.subprocess.PIPE,
    )
    output, _ = await shell.communicate()
    for descriptor in (keyboard, terminal):
        os.close(descriptor)
    assert shell.returncode == 0, output
    return [json.loads(found) for found in re.findall(r'\{"jsonrpc".*\}', output.decode())], output


async def test_the_readmes_examples_work(bridge):
    section = (REPOSITORY / "README.md").read_text().partition("runs the two blocks below")[2]
    curl, wscat = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]
    messages, _ = await paste(bridge, (curl + wscat).replace("127.0.0.1:8787", bridge.listen))
    streamed, started, allowed, finished, subscribed = [m["result"] for m in messages if "id" in m]
    assert streamed["success"] and "Hello" in streamed["output"]
    assert (started["status"], allowed["status"]) == ("running", "allowed")
    assert finished["success"] and "42" in finished["output"]
    offsets = [m["params"]["offset"] for m in messages if m.get("method") == "session.update"]
    assert offsets == [*range(1, streamed["offset"] + 1), *range(1, subscribed["offset"] + 1)]


async def test_the_lines_printed_at_start_work(bridge):
    run, curl, wscat = bridge.stdout().partition("any of these:")[2].strip().split("\n")
    assert b"Say hello" in (await paste(bridge, run))[1]
    for line in (curl, wscat.replace("-w 60", "-w 5")):
        messages, _ = await paste(bridge, line)
        assert messages[-1]["result"]["success"]
