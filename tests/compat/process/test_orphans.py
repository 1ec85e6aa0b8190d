import asyncio
import subprocess
import sys

import psutil
import pytest

from compat.process import orphans
from compat.provider import ProviderError, SessionSpec
from tests.compat.conftest import message
from tests.support.harness import scripted
from tests.support.rpc import eventually
from tests.support.scripted_agent import script

# Three children that ignore SIGTERM: a plain one, one with no tag, and a daemon.
STUBBORN = """
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sleep = ["/bin/sleep", "600"]
pids = [
    os.getpid(),
    subprocess.Popen(sleep).pid,
    subprocess.Popen(sleep, env={}, start_new_session=True).pid,
    int(subprocess.check_output("sleep 600 >&- & echo $!", shell=True, start_new_session=True)),
]
Path("pids.new").write_text(json.dumps(pids))
os.rename("pids.new", "pids")
"""


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(orphans, "TERM_GRACE_SECONDS", 0.05)


def alive(directory):
    """Which of the processes that `STUBBORN` recorded there are running."""
    pids = map(int, (directory / "pids").read_text().strip("[]").split(","))
    states = {p.pid: p.info["status"] for p in psutil.process_iter(["status"])}
    return [pid for pid in pids if states.get(pid, "zombie") != "zombie"]


async def test_closing_ends_all_that_the_agent_started_and_no_other_agent(converse, tmp_path):
    other = await converse()
    conversation = await converse(own=scripted(STUBBORN))
    assert len(alive(tmp_path)) == 4
    await conversation.close()
    assert alive(tmp_path) == []
    assert (await other.send(message("hi"))).stop_reason == "end_turn"


async def test_a_failed_start_leaves_nothing(converse, tmp_path):
    with pytest.raises(ProviderError, match="Method not found"):
        await converse(own=scripted(STUBBORN + "del HANDLERS['initialize']"))
    assert alive(tmp_path) == []


async def test_a_cancelled_start_leaves_nothing(make_provider, heard, tmp_path):
    provider = make_provider(own=scripted(STUBBORN + "time.sleep(600)"))
    starting = asyncio.create_task(provider.start(SessionSpec("owner", tmp_path), heard))
    await eventually((tmp_path / "pids").exists)
    starting.cancel()
    await asyncio.wait([starting])
    assert alive(tmp_path) == []


async def test_a_restart_ends_what_a_killed_bridge_left(spawn_bridge, tmp_path):
    bridge = await spawn_bridge()
    prompt = script(STUBBORN.replace("signal.signal", "#") + "os._exit = lambda _: time.sleep(600)")
    await (await bridge.connect()).turn(prompt, workingDirectory=str(bridge.work))
    await bridge.kill()
    assert len(alive(bridge.work)) == 4
    await bridge.start()
    assert alive(bridge.work) == []


async def test_a_sweep_spares_other_bridges_agents_and_strangers(converse, tmp_path):
    conversation = await converse(data_dir=tmp_path / "theirs")
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        assert await orphans.sweep_orphans(tmp_path / "ours") == 0
        assert await orphans.sweep_orphans(tmp_path / "theirs") == 1
        stranger.communicate(b"\n")
    assert stranger.returncode == 0
    await eventually(lambda: not conversation.usable)
