import pytest

from tests.cli.programs import Shell


@pytest.fixture
async def shell(bridge):
    """Runs commands in the bridge's work directory. They find it through its data directory."""
    with Shell(bridge.work, dict(bridge.environ)) as shell:
        yield shell
