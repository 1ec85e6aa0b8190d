import os
from contextlib import AsyncExitStack

import hypothesis
import pytest
import uvloop

from tests.support.clock import ManualClock
from tests.support.harness import BridgeProcess, LocalBridge

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=100, database=None
)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def bridges():
    """Stops the bridges of a test when it ends."""
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def start_bridge(bridges, tmp_path, clock):
    """Starts a bridge inside the test's process, on the `clock` fixture. See `Bridge`."""

    async def start(root=tmp_path, **config):
        return await bridges.enter_async_context(LocalBridge(root, config, clock))

    return start


@pytest.fixture
def spawn_bridge(bridges, tmp_path):
    """Starts `acp-bridge serve` as a process. See `Bridge`."""

    async def spawn(root=tmp_path, **config):
        return await bridges.enter_async_context(BridgeProcess(root, config))

    return spawn


@pytest.fixture
async def bridge(start_bridge):
    return await start_bridge()


@pytest.fixture
async def socket(bridge):
    return await bridge.connect()
