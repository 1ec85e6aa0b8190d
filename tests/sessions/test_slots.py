import asyncio

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.sessions.slots import Slot, Slots, Use


async def test_a_freed_slot_goes_to_the_user_who_holds_fewest():
    slots = Slots(max_live=2, max_waiting=0)
    greedy = [Slot("greedy", lambda: None) for _ in range(4)]
    modest = Slot("modest", lambda: None)
    tasks = [asyncio.create_task(slots.acquire(slot)) for slot in [*greedy, modest]]
    await asyncio.sleep(0)
    slots.release(greedy[0])
    assert (modest.use, greedy[2].use) == (Use.BUSY, Use.QUEUED)
    for task in tasks:
        task.cancel()


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["want", "idle", "free"]))))
def test_slots_are_never_overfilled_and_never_wasted(steps):
    async def run():
        slots = Slots(max_live=3, max_waiting=0)
        held = [Slot(f"user{n % 2}", lambda: None) for n in range(6)]
        waits = []
        for index, step in steps:
            if step == "want":
                waits.append(asyncio.create_task(slots.acquire(held[index])))
                await asyncio.sleep(0)
            elif step == "idle" and held[index].use is Use.BUSY:
                slots.mark(held[index], Use.IDLE)
            elif step == "free":
                slots.release(held[index])
            count = [slot.use for slot in held].count
            live = count(Use.BUSY) + count(Use.IDLE) + count(Use.LEAVING)
            assert live <= 3
            assert not count(Use.QUEUED) or live == 3
            assert not count(Use.IDLE) or count(Use.LEAVING) >= count(Use.QUEUED)

    asyncio.run(run())
