import pytest

from tests.approvals.team import PUSH_IS_P3, Team


@pytest.fixture
async def team(start_bridge):
    return await Team.of(await start_bridge(approvals=PUSH_IS_P3))
