import pytest

from tests.webhooks.receiver import Receiver


@pytest.fixture
def receiver(bridges):
    """Make receivers before the bridge, so that they outlive it."""

    async def start(*replies, otherwise="200 OK"):
        return await bridges.enter_async_context(Receiver(replies, otherwise))

    return start
