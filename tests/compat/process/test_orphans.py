import asyncio
import subprocess
import sys

import psutil
import pytest

from compat.process import orphans
from compat.provider import ProviderError, SessionSpec
from tests.compat.conftest import message
from tests.sandbox.conftest import SANDBOXES
from tests.support.harness import scripted
from tests.support.rpc import eventually

# Children that ignore SIGTERM: a plain one, one with no environment, a daemon, and one of both.
STUBBORN = """
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os._exit = lambda _: time.sleep(600)
sleep = ["/bin/sleep", "600"]
subprocess.Popen(sleep)
subprocess.Popen(sleep, env={}, start_new_session=True)
subprocess.run("/bin/sleep 600 &", shell=True, start_new_session=True)
subprocess.run("/bin/sleep 600 &", shell=True, start_new_session=True, env={})
Path("started").touch()
"""
# With the agent and its wrapper.
FAMILY = 6

with_and_without_bubblewrap = pytest.mark.parametrize("runtime", SANDBOXES)


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(orphans, "TERM_GRACE_SECONDS", 0.05)
    monkeypatch.setattr("compat.process.child.EXIT_GRACE_SECONDS", 0.2)


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def wrapped(setup):
    """An agent behind a program that stays, as `npx` does."""
    return {"command": ["sh", "-c", '"$@"; exit', "wrapper", *scripted(setup)["command"]]}


def alive(directory):
    """The processes that work in `directory`, but for bubblewrap's own."""
    found = psutil.process_iter(["cwd", "name"])
    return [p for p in found if p.info["cwd"] == str(directory) and p.info["name"] != "bwrap"]


@with_and_without_bubblewrap
async def test_closing_ends_all_that_the_agent_started_and_no_other_agent(
    converse, make_provider, heard, work, runtime
):
    other = await converse(runtime=runtime)
    provider = make_provider(own=wrapped(STUBBORN), runtime=runtime)
    conversation = await provider.start(SessionSpec("owner", work), heard)
    assert len(alive(work)) == FAMILY
    await conversation.close()
    assert alive(work) == []
    assert (await other.send(message("hi"))).stop_reason == "end_turn"


@with_and_without_bubblewrap
async def test_a_failed_start_leaves_nothing(make_provider, heard, work, runtime):
    provider = make_provider(own=wrapped(STUBBORN + "del HANDLERS['initialize']"), runtime=runtime)
    with pytest.raises(ProviderError, match="Method not found"):
        await provider.start(SessionSpec("owner", work), heard)
    assert (work / "started").exists()
    assert alive(work) == []


@with_and_without_bubblewrap
async def test_a_cancelled_start_leaves_nothing(make_provider, heard, work, runtime):
    provider = make_provider(own=wrapped(STUBBORN + "time.sleep(600)"), runtime=runtime)
    starting = asyncio.create_task(provider.start(SessionSpec("owner", work), heard))
    await eventually((work / "started").exists)
    starting.cancel()
    await asyncio.wait([starting])
    assert alive(work) == []


@with_and_without_bubblewrap
async def test_what_a_killed_bridge_ran_dies_with_it_or_at_its_restart(spawn_bridge, work, runtime):
    setup = f"if os.getcwd() == {str(work)!r}: exec({STUBBORN!r}, globals())"
    bridge = await spawn_bridge(runtime=runtime, providers={"scripted": wrapped(setup)})
    await (await bridge.connect()).turn("hello", workingDirectory=str(work))
    assert len(alive(work)) == FAMILY
    await bridge.kill()
    if runtime["sandbox"] == "none":
        assert len(alive(work)) == FAMILY
        await bridge.start()
        assert alive(work) == []
    else:
        await eventually(lambda: not alive(work))


def test_a_process_that_has_taken_over_a_known_pid_is_not_signalled():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        earlier = psutil.Process(stranger.pid)
        # psutil knows a process by its pid and its start time.
        earlier._ident = (stranger.pid, earlier._ident[1] - 60)
        assert orphans.end_family("no-such-tag", [earlier]) == 0
        stranger.communicate(b"\n")
    assert stranger.returncode == 0


async def test_a_sweep_spares_other_bridges_agents_and_strangers(converse, tmp_path):
    conversation = await converse(data_dir=tmp_path / "theirs")
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        assert await orphans.sweep_orphans(tmp_path / "ours") == 0
        assert await orphans.sweep_orphans(tmp_path / "theirs") == 1
        stranger.communicate(b"\n")
    assert stranger.returncode == 0
    await eventually(lambda: not conversation.usable)
