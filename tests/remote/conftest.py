import asyncio

import pytest

from tests.agents.conftest import home, model_url  # noqa: F401 (fixtures)
from tests.remote.servers import FAR_TOKEN, NO_DEMO
from tests.support.rpc import eventually
from tests.support.scripted_agent import script


@pytest.fixture
def start_near(start_bridge, tmp_path):
    """Starts the bridge under test, with one remote provider. Returns it and a socket to it."""

    async def start(url, name="far", runtime=None, limits=None, **own):
        own |= {"url": url, "token_env": "FAR_TOKEN"}
        near = await start_bridge(
            tmp_path / "near",
            providers=NO_DEMO | {"scripted": None, name: own},
            environ={"FAR_TOKEN": FAR_TOKEN},
            runtime=runtime or {},
            limits=limits or {},
        )
        near.health = (await near.probed())[name]
        return near, await near.connect()

    return start


class SlowListener:
    """A listener whose store falls behind at the first text."""

    def __init__(self, folder):
        self._heard = ""
        self._stored = asyncio.get_running_loop().create_future()
        self._gate, self._done = folder / "gate", folder / "done"
        self.prompt = script(
            f"say('a'); wait_for({str(self._gate)!r}); say('b'); Path({str(self._done)!r}).touch()"
        )

    def text(self, kind, text):
        self._heard += text

    def backlog(self):
        return self._stored if self._heard and not self._stored.done() else None

    async def check_held_back(self, turn):
        await eventually(lambda: self._heard)
        self._gate.touch()
        await eventually(self._done.exists)
        await asyncio.wait([turn], timeout=0.3)
        assert self._heard == "a"
        self._stored.set_result(None)
        assert ((await turn).stop_reason, self._heard) == ("end_turn", "ab")


@pytest.fixture
async def slow_listener(tmp_path):
    return SlowListener(tmp_path)


@pytest.fixture
def work(tmp_path):
    """A directory on the other machine."""
    (tmp_path / "work").mkdir()
    return tmp_path / "work"
