"""Driving schedules on the test's clock."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from tests.support.rpc import eventually
from tests.support.scripted_agent import script

HOUR = 3600
DAY = 24 * HOUR
OPEN = {"waiting", "running"}


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def stamp(instant):
    return datetime.fromtimestamp(instant, UTC).isoformat().replace("+00:00", "Z")


def set_clock(clock, instant):
    """Set the wall clock, and let the one second pass in which a scheduler must notice."""
    clock.jump(instant - clock.now() - 1)
    clock.advance(1)


def held_until(path):
    """A prompt whose turn lasts until the file exists."""
    return script(f"say('begun'); wait_for({str(path)!r})")


def prompts(bridge):
    return [m["params"]["prompt"][0]["text"] for m in bridge.received("session/prompt")]


def stored(bridge, query):
    """Rows of the bridge's store, for what no caller may ask it."""
    with closing(sqlite3.connect(bridge.data_dir / "bridge.db")) as store:
        return store.execute(query).fetchall()


class Handle:
    """One schedule. `socket` can be replaced after a restart."""

    def __init__(self, socket, clock, created):
        self.socket = socket
        self.clock = clock
        self.created = created
        self.id = created["scheduleId"]

    async def call(self, verb, **params):
        return await self.socket.call(f"schedule.{verb}", scheduleId=self.id, **params)

    async def refusal(self, verb, **params):
        return await self.socket.refusal(f"schedule.{verb}", scheduleId=self.id, **params)

    async def history(self):
        """Oldest first."""
        return (await self.call("history", limit=1000))["occurrences"][::-1]

    async def reach(self, instant):
        """Set the clock, and wait until every time up to then has been dealt with."""
        set_clock(self.clock, instant)

        async def caught_up():
            upcoming = (await self.call("get"))["nextRunAt"]
            return upcoming is None or seconds(upcoming) > instant

        await eventually(caught_up)

    async def tick(self):
        """Go to the next planned time. Returns the newest entry."""
        await self.reach(seconds((await self.call("get"))["nextRunAt"]))
        return (await self.history())[-1]

    async def settled(self):
        """The history, once nothing in it is open."""

        async def closed():
            history = await self.history()
            return not OPEN & {entry["status"] for entry in history} and history

        return await eventually(closed)

    async def outcomes(self):
        return [(entry["status"], entry["code"]) for entry in await self.settled()]


async def create(socket, clock, prompt="hello", task=None, **params):
    """Hourly, unless the params have a rule."""
    rule = {} if {"cron", "at", "everySeconds"} & params.keys() else {"everySeconds": HOUR}
    task = {"taskPrompt": prompt, "provider": "scripted"} | (task or {})
    params = {"name": "job", "task": task} | rule | params
    return Handle(socket, clock, await socket.call("schedule.create", **params))
