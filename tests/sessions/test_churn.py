"""A bridge that runs for weeks must not grow with the sessions that it has served."""

import asyncio
import gc

import psutil
import pytest

from tests.support.rpc import eventually, request

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

WARM_UP = 200
SESSIONS = 2000


async def test_sessions_opened_and_closed_leave_nothing_behind(start_bridge):
    bridge = await start_bridge(runtime={"sandbox": "auto", "warm": 1})
    client, process = bridge.http(), psutil.Process()

    async def serve(numbers):
        for number in numbers:
            params = {"sessionId": str(number)}
            for call in (
                request("session.start", params | {"taskPrompt": "hi", "provider": "scripted"}),
                request("session.close", params),
            ):
                reply = await client.post(
                    "/acp/rpc", json=call, headers={"Accept": "text/event-stream"}
                )
                assert '"success":true' in reply.text or '"closed":true' in reply.text

    async def levels_after(numbers):
        await asyncio.gather(*(serve(numbers[lane::3]) for lane in range(3)))

        async def only_the_spare():
            levels = await bridge.core.status.levels()
            return (levels.live_agents, levels.spare_agents) == (0, 1)

        await eventually(only_the_spare)
        await asyncio.sleep(1)
        gc.collect()
        return {
            "tasks": len(asyncio.all_tasks()),
            "descriptors": process.num_fds(),
            "children": len(process.children()),
            "objects": len(gc.get_objects()),
            "resident": process.memory_info().rss,
        }

    before = await levels_after(range(WARM_UP))
    after = await levels_after(range(WARM_UP, WARM_UP + SESSIONS))
    print(before, after)
    # SQLite's page caches and the pools of threads and connections fill up to their limits.
    slack = {
        "tasks": 0,
        "descriptors": 3,
        "children": 0,
        "objects": SESSIONS // 2,
        "resident": 12e6,
    }
    assert all(after[name] - before[name] <= most for name, most in slack.items()), (before, after)
