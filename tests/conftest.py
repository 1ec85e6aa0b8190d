import functools
import os
from contextlib import AsyncExitStack

import hypothesis
import pytest
import uvloop

from tests.support.clock import ManualClock
from tests.support.harness import BridgeProcess, LocalBridge
from tests.support.postgres import Postgres

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=100, database=None
)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


def pytest_addoption(parser):
    parser.addoption(
        "--postgres", action="store_true", help="give each bridge a PostgreSQL database"
    )


# These start the bridge or its command line as a program, or run long histories.
SLOW = (
    "tests/acp/test_stdio.py",
    "tests/approvals/test_machine.py",
    "tests/cli/test_approval.py",
    "tests/cli/test_commands.py",
    "tests/cli/test_run.py",
    "tests/cli/test_schedule.py",
    "tests/compat/process/test_orphans.py",
    "tests/operations/test_session_commands.py",
    "tests/remote/test_bridge.py",
    "tests/server/test_startup.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.nodeid.startswith(SLOW) or "spawn_bridge" in item.fixturenames:
            item.add_marker("slow")
    if config.getoption("--postgres"):
        items[:] = [item for item in items if not item.get_closest_marker("sqlite")]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database_url(request):
    """Gives each data directory its database: None for SQLite, unless `--postgres` is given."""
    if not request.config.getoption("--postgres"):
        return lambda root: None
    server = request.getfixturevalue("postgres")
    return functools.cache(lambda root: server.new_database())


@pytest.fixture
def configured(request, database_url):
    """Adds the suite's defaults to a test's configuration. Quick tests start no spare agents."""
    spares = {} if request.node.get_closest_marker("real") else {"warm": 0}

    def complete(root, config):
        environ = {"BRIDGE_DATABASE_URL": database_url(root)} | config.get("environ", {})
        return config | {"environ": environ, "runtime": spares | config.get("runtime", {})}

    return complete


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def bridges():
    """Stops the bridges of a test when it ends."""
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def start_bridge(bridges, tmp_path, clock, configured):
    """Starts a bridge inside the test's process, on the `clock` fixture. See `Bridge`."""

    async def start(root=tmp_path, **config):
        return await bridges.enter_async_context(LocalBridge(root, configured(root, config), clock))

    return start


@pytest.fixture
def spawn_bridge(bridges, tmp_path, configured):
    """Starts `acp-bridge serve` as a process. See `Bridge`."""

    async def spawn(root=tmp_path, **config):
        return await bridges.enter_async_context(BridgeProcess(root, configured(root, config)))

    return spawn


@pytest.fixture
async def bridge(start_bridge):
    return await start_bridge()


@pytest.fixture
async def socket(bridge):
    return await bridge.connect()
