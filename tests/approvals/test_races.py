"""Calls from separate connections that cannot all succeed."""

import asyncio
import random
from collections import Counter

import pytest

from tests.approvals.team import steps
from tests.support.rpc import RpcError


async def race(dice, **runners):
    """Start each after a random number of turns of the event loop. Returns who was not refused."""

    async def run(name, delay):
        for _ in range(delay):
            await asyncio.sleep(0)
        try:
            await runners[name]()
        except RpcError as error:
            assert error.code in ("CONFLICT", "FORBIDDEN", "NOT_FOUND")
            return None
        return name

    names = dice.sample(sorted(runners), len(runners))
    return set(await asyncio.gather(*(run(name, dice.randrange(12)) for name in names))) - {None}


@pytest.mark.parametrize("rounds", [60, pytest.param(1000, marks=pytest.mark.real)])
async def test_decide_transfer_and_expiry_have_one_winner(team, clock, rounds):
    dice, winners = random.Random(4), Counter()
    events = {"allow": "ALLOWED", "deny": "DENIED", "transfer": "TRANSFERRED", None: "EXPIRED"}

    async def pass_deadline():
        # Too few turns of the loop would always beat a call, which has to cross a socket.
        await asyncio.sleep(dice.choice([0, 0, 0.001, 0.004]))
        clock.advance(11)

    for _ in range(rounds):
        gate = await team.ci.gate(timeoutSeconds=10)
        accepted = await race(
            dice,
            allow=lambda gate=gate: team.ann.allow(gate),
            deny=lambda gate=gate: team.abe.deny(gate),
            transfer=lambda gate=gate: team.owner.transfer(gate, toUser="mia"),
            clock=pass_deadline,
        ) - {"clock"}
        assert len(accepted) <= 1
        winner = next(iter(accepted), None)
        history = [event for event, _ in steps(await team.ci.wait(gate))]
        # A transfer does not extend the deadline.
        assert history == ["STAGED", events[winner], *["EXPIRED"] * (winner == "transfer")]
        winners[winner] += 1
    if rounds >= 1000:
        assert winners.keys() == events.keys(), winners


async def test_of_consumers_and_of_one_persons_votes_only_one_counts(team):
    dice = random.Random(5)
    ci, ann = [[await team.bridge.connect(p.token) for _ in range(3)] for p in (team.ci, team.ann)]

    def on_each(sockets, method, **params):
        return {str(n): lambda s=s: s.call(method, **params) for n, s in enumerate(sockets)}

    for _ in range(10):
        gate = await team.ci.gate("P3")
        same = {"approvalId": gate["approvalId"]}
        await race(dice, **on_each(ann, "approval.decide", **same, decision="allow"))
        assert steps(await team.abe.allow(gate))[1:] == [("VOTED", "ann"), ("ALLOWED", "abe")]
        assert len(await race(dice, **on_each(ci, "approval.consume", **same))) == 1
