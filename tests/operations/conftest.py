from contextlib import ExitStack

import pytest

from tests.cli.programs import Shell


@pytest.fixture
async def shell_of():
    """Gives a shell in a bridge's work directory, which knows its configuration file."""
    with ExitStack() as stack:

        def shell_of(bridge, **environ):
            environ = bridge.environ | {"BRIDGE_CONFIG_PATH": str(bridge.config_file)} | environ
            return stack.enter_context(Shell(bridge.work, environ))

        yield shell_of
