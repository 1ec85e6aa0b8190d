"""A schedule on the real clock, with a real agent."""

import asyncio
import threading

import pytest

from tests.schedules.support import create, seconds
from tests.support import agents
from tests.support.model_stub import ModelStub
from tests.support.rpc import eventually

pytestmark = pytest.mark.real


@pytest.fixture
def model_url():
    agents.require_loopback_only()
    with ModelStub() as model:
        threading.Thread(target=model.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{model.server_port}"
        model.shutdown()


async def test_a_schedule_drives_a_real_agent_across_kill_9(spawn_bridge, tmp_path, model_url):
    (tmp_path / "data").mkdir(mode=0o700)
    (tmp_path / "data" / "agents").symlink_to(agents.installed_agents())
    env = agents.configure("codex", tmp_path / "home", model_url)
    bridge = await spawn_bridge(providers={"codex": {"env": env}, "scripted": None})
    await bridge.probed()
    runs = bridge.work / "runs"
    # Each run leaves a line. Only the first then hangs, to be cut off.
    command = "echo run >> runs; test $(wc -l < runs) -gt 1 || sleep 60"
    task = {"provider": "codex", "workingDirectory": str(bridge.work), "permission": "full"}
    job = await create(
        await bridge.connect(), None, f"[[escalate {command}]]", task, everySeconds=3
    )

    await eventually(lambda: runs.exists() and runs.read_text())
    await bridge.kill()
    await bridge.start()
    job.socket = await bridge.connect()

    async def one_completed():
        await asyncio.sleep(0.2)
        return any(entry["status"] == "completed" for entry in await job.history())

    await eventually(one_completed)
    await job.call("pause")
    history = await job.settled()
    ran = [entry["status"] for entry in history if entry["turnId"]]
    assert ran == ["interrupted"] + ["completed"] * (len(ran) - 1)
    assert runs.read_text().splitlines() == ["run"] * len(ran)
    span = seconds(history[-1]["lastPlannedAt"]) - seconds(job.created["anchor"])
    assert sum(entry["count"] for entry in history) == span / 3
