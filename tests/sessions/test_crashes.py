"""`kill -9` at random points under mixed load."""

import asyncio
import itertools
import random
from collections import Counter, defaultdict

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.rpc import FINAL, RpcError, eventually
from tests.support.scripted_agent import script

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

CRASHES = 50
SESSIONS = "abcdef"
WORK = [
    "for n in range(30): say(f'{n} '); time.sleep(0.005)",
    "say(ask())",
    "say('x' * 200_000)",
    # A command in a session of its own, which a signal to the agent's group would miss.
    "import subprocess; subprocess.Popen(['sleep', '1000'], start_new_session=True); say('left')",
    "Path('artifact').write_text('x'); say('wrote')",
    "say('until cancelled'); cancelled.wait(0.3)",
]


class Load:
    """Clients that keep a bridge busy, and remember all that it showed or acknowledged."""

    def __init__(self, bridge, chance):
        self.bridge = bridge
        self.chance = chance
        self.numbers = itertools.count()
        self.seen = defaultdict(dict)
        self.admitted = {}
        self.decided = {}

    async def until_killed(self):
        sockets = [await self.bridge.connect() for _ in range(len(SESSIONS) + 1)]
        jobs = [self._send(*pair) for pair in zip(sockets, SESSIONS, strict=False)]
        clients = asyncio.gather(*jobs, self._meddle(sockets[-1]), return_exceptions=True)
        await asyncio.sleep(self.chance.uniform(0.02, 1.0))
        family = psutil.Process(self.bridge.process.pid).children(recursive=True)
        await self.bridge.kill()
        for ending in await clients:
            assert isinstance(ending, ConnectionError | ConnectionClosed), ending
        for event in itertools.chain(*(socket.events for socket in sockets)):
            assert self.seen[event["sessionId"]].setdefault(event["offset"], event) == event
        return family

    async def _send(self, socket, session):
        while True:
            number = next(self.numbers)
            noting = f"with open('ran', 'a') as file: file.write('{number} ')\n"
            turn = await socket.turn(
                script(noting + self.chance.choice(WORK)),
                session,
                workingDirectory=str(self.bridge.work),
                wait=self.chance.random() < 0.7,
                ifBusy=self.chance.choice(["queue", "queue", "interrupt"]),
            )
            self.admitted[turn["turnId"]] = turn

    async def _meddle(self, socket):
        while True:
            await asyncio.sleep(0.02)
            for approval in (await socket.call("approval.list"))["approvals"]:
                decision = self.chance.choice(["allow", "deny"])
                try:
                    settled = await socket.call(
                        "approval.decide", approvalId=approval["approvalId"], decision=decision
                    )
                    self.decided[settled["approvalId"]] = settled["status"]
                except RpcError as error:
                    assert error.code == "CONFLICT"
            if self.chance.random() < 0.1:
                method = self.chance.choice(["session.cancel", "session.close"])
                await socket.call(method, sessionId=self.chance.choice(SESSIONS))

    async def check(self):
        socket = await self.bridge.connect()

        async def nothing_stuck():
            for approval in (await socket.call("approval.list"))["approvals"]:
                await socket.call(
                    "approval.decide", approvalId=approval["approvalId"], decision="deny"
                )
            return not (await socket.call("session.list", status="running"))["sessions"]

        await eventually(nothing_stuck)
        for session, events in self.seen.items():
            after = min(events) - 1
            while page := (await socket.call("session.events", sessionId=session, after=after))[
                "events"
            ]:
                assert [e["offset"] for e in page] == list(range(after + 1, after + 1 + len(page)))
                assert all(events.pop(e["offset"], e) == e for e in page)
                after += len(page)
            assert not events
        for turn_id, shown in self.admitted.items():
            turn = await socket.call("session.wait", sessionId=shown["sessionId"], turnId=turn_id)
            assert turn == shown or (shown["status"] not in FINAL and turn["status"] in FINAL)
            assert turn["status"] in ("completed", "cancelled", "interrupted"), turn
        for approval_id, status in self.decided.items():
            assert (await socket.call("approval.get", approvalId=approval_id))["status"] == status
        self.seen.clear()
        self.admitted.clear()
        self.decided.clear()
        await socket.close()


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_a_crash_loses_nothing_repeats_nothing_and_leaves_nothing(spawn_bridge):
    bridge = await spawn_bridge()
    load = Load(bridge, random.Random(50))
    for crash in range(CRASHES):
        family = await load.until_killed()
        bridge.configure(
            runtime={"sandbox": ["bubblewrap", "none"][crash % 2], "warm": 1, "max_live": 4}
        )
        await bridge.start()
        assert not list(filter(alive, family))
        await load.check()
        assert "Traceback" not in bridge.stderr()
    runs = Counter((bridge.work / "ran").read_text().split())
    assert len(runs) > CRASHES and max(runs.values()) == 1
    socket = await bridge.connect()
    for session in SESSIONS:
        log = await socket.log(session)
        endings = Counter(event["turnId"] for event in log if event.get("event") in FINAL)
        assert endings == dict.fromkeys({event["turnId"] for event in log} - {None}, 1)
