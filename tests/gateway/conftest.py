import pytest

from tests.gateway.support import Wire
from tests.support.openclaw import TOKEN, Model, OpenClaw
from tests.support.rpc import eventually


@pytest.fixture(scope="session")
def model():
    with Model() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="package")
def openclaw(tmp_path_factory, model):
    gateway = OpenClaw(tmp_path_factory.mktemp("openclaw"), model.url)
    try:
        gateway.start()
        yield gateway
    finally:
        gateway.kill()


@pytest.fixture
async def wire(bridges, openclaw):
    return await bridges.enter_async_context(Wire(openclaw.port))


@pytest.fixture
def config(wire):
    return {
        "gateways": {"openclaw": {"url": wire.url, "users": ["alice", "bob"]}},
        "environ": {"OPENCLAW_GATEWAY_SERVICE_TOKEN": TOKEN},
        # The gateway can be slow on a busy machine.
        "runtime": {"cancel_grace": 60},
    }


@pytest.fixture
async def bridge(start_bridge, config):
    """A bridge that reaches the real gateway through `wire`."""
    bridge = await start_bridge(**config)

    async def has_models():
        return (await bridge.post("acp.capabilities"))["gatewayProviders"][0]["models"]

    await eventually(has_models)
    return bridge
