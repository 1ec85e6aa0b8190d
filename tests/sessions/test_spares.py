"""Agents that are started ahead of need."""

from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.sessions.spares import Habit, likeliest
from tests.support.harness import scripted
from tests.support.rpc import eventually
from tests.support.scripted_agent import script

PID = script("say(str(os.getpid()))")
# Each agent that has answered `session/new` leaves a file named after its pid, holding its `cwd`.
NOTING = """
    def new(params, plain=HANDLERS['session/new']):
        Path({folder!r}, str(os.getpid())).write_text(params['cwd'])
        update('available_commands_update', availableCommands=[{{'name': 'x', 'description': ''}}])
        return plain(params)
    HANDLERS['session/new'] = new
"""


class Warm:
    def __init__(self, bridge, socket, folder):
        self.bridge, self.socket, self._folder = bridge, socket, folder

    def agents(self):
        found = {int(file.name): file.read_text() for file in self._folder.iterdir()}
        return {pid: cwd for pid, cwd in found.items() if cwd and psutil.pid_exists(pid)}

    async def spare(self, besides):
        """The pid and the directory of an agent other than these."""
        spares = await eventually(lambda: [a for a in self.agents().items() if a[0] not in besides])
        return spares[0]

    async def pid(self, session, socket=None, **params):
        return int((await (socket or self.socket).turn(PID, session, **params))["output"])


@pytest.fixture
def warm(start_bridge, tmp_path):
    async def start(**runtime):
        (folder := tmp_path / "agents").mkdir()
        providers = {"scripted": scripted(NOTING.format(folder=str(folder)))}
        bridge = await start_bridge(providers=providers, runtime={"warm": 1} | runtime)
        await bridge.probed()
        return Warm(bridge, await bridge.connect(), folder)

    return start


async def test_the_next_session_gets_an_agent_that_is_already_running(warm):
    bridge = await warm()
    for directory in ({}, {"workingDirectory": str(bridge.bridge.work)}):
        used = set(bridge.agents()) | {await bridge.pid(f"first{len(directory)}", **directory)}
        spare, cwd = await bridge.spare(used)
        turn = await bridge.socket.turn(PID, name := f"next{len(directory)}", **directory)
        assert (int(turn["output"]), turn["workingDirectory"]) == (spare, cwd)
        assert "commands" in [event["type"] for event in await bridge.socket.log(name)]
        await bridge.spare(used | {spare})


async def test_a_spare_never_crosses_users_or_serves_two_sessions(warm):
    bridge = await warm()
    spare, cwd = await bridge.spare({await bridge.pid("first")})
    alice = await bridge.bridge.connect(await bridge.bridge.add_user("alice"))
    hers = await alice.turn(PID)
    assert int(hers["output"]) != spare and hers["workingDirectory"] != cwd
    rush = [await alice.turn(PID, name, wait=False) for name in "abc"]
    assert len({turn["workingDirectory"] for turn in rush}) == 3
    await eventually(lambda: not Path(cwd).exists())


async def test_a_spare_gives_way_to_real_work(warm):
    bridge = await warm(max_live=2)
    first = await bridge.pid("first")
    spare, _ = await bridge.spare({first})
    other = await bridge.pid("other", workingDirectory=str(bridge.bridge.work))
    assert set(bridge.agents()) == {first, other} and other != spare


async def test_a_spare_that_has_died_or_read_old_instructions_is_not_used(warm):
    bridge = await warm()
    here = {"workingDirectory": str(bridge.bridge.work)}
    used = {await bridge.pid("first", **here)}
    for name, spoil in [
        ("edited", lambda _: (bridge.bridge.work / "AGENTS.md").write_text("new rules")),
        ("killed", lambda pid: psutil.Process(pid).kill()),
    ]:
        spare, _ = await bridge.spare(used)
        spoil(spare)
        await eventually(lambda: name == "edited" or not psutil.pid_exists(spare))  # noqa: B023
        used |= {spare, fresh := await bridge.pid(name, **here)}
        assert fresh != spare


async def test_after_a_restart_no_agent_starts_until_a_session_is_used(warm):
    bridge = await warm()
    _, cwd = await bridge.spare({await bridge.pid("s")})
    await bridge.bridge.restart()
    await bridge.bridge.probed()
    for method in ("get", "events", "logs", "wait"):
        await bridge.bridge.post(f"session.{method}", sessionId="s")
    assert bridge.agents() == {} and not Path(cwd).exists()


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=16), st.integers(0, 4))
def test_every_spare_goes_to_something_that_was_asked_for(names, count):
    recent = [Habit(name, "p", None) for name in names]
    chosen = likeliest(recent, count)
    assert len(chosen) == count and set(chosen) <= set(recent)
    assert likeliest([*recent, recent[0], recent[0]], 1) == [recent[0]]
