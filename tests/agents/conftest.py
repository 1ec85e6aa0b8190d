import subprocess
import threading

import pytest

from tests.support import agents
from tests.support.harness import CONFINED
from tests.support.model_stub import ModelStub


@pytest.fixture(params=agents.AGENTS)
def agent(request):
    return request.param


@pytest.fixture
def model_url(tmp_path):
    """The scripted model, which records its requests in `model.jsonl`."""
    agents.require_loopback_only()
    with ModelStub(log=tmp_path / "model.jsonl") as model:
        threading.Thread(target=model.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{model.server_port}"
        model.shutdown()


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    return tmp_path / "home"


@pytest.fixture
def repository(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path / "repository"], check=True)
    return tmp_path / "repository"


@pytest.fixture
def env(agent, home, model_url):
    """The agent's variables, with its own configuration written into the scratch home."""
    return agents.configure(agent, home, model_url)


class Chat:
    """One session with a real agent, through a bridge that runs as a process."""

    def __init__(self, bridge, socket, provider, directory):
        self.bridge = bridge
        self.socket = socket
        self._params = {"provider": provider, "workingDirectory": str(directory)}

    def begin(self, prompt, **params):
        return self.socket.begin_turn(prompt, **self._params | params)

    async def turn(self, prompt, **params):
        return await self.begin(prompt, **params)

    async def output(self, prompt, **params):
        turn = await self.turn(prompt, **params)
        assert turn["status"] == "completed", turn
        return turn["output"]

    async def decided(self, prompt, decision, **params):
        """Run a turn that must ask once. Returns the turn and the approval."""
        turn = self.begin(prompt, **params)
        approval = await self.socket.decide(decision)
        return await turn, approval

    async def cancel(self, turn):
        await self.socket.call("session.cancel", sessionId="s")
        assert (await turn)["status"] == "cancelled"


@pytest.fixture
def open_chat(spawn_bridge, tmp_path, repository):
    async def start(provider, config=None, **settings):
        (tmp_path / "data").mkdir(mode=0o700)
        (tmp_path / "data" / "agents").symlink_to(agents.installed_agents())
        bridge = await spawn_bridge(
            providers={provider: settings, "scripted": None},
            runtime=CONFINED | {"warm": 0},
            **config or {},
        )
        # Two first starts at once would race to set up the scratch home.
        await bridge.probed()
        return Chat(bridge, await bridge.connect(), provider, repository)

    return start


@pytest.fixture
async def chat(open_chat, agent, env):
    return await open_chat(agent, env=env)
