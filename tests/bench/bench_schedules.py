"""What schedules cost while they wait, and when many fall due. See docs/schedules.md."""

import asyncio
import sqlite3
import statistics
import sys
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from websockets.asyncio.client import connect

from tests.bench import servers
from tests.bench.figures import print_table, spread
from tests.support.rpc import Socket

IDLE = 10_000
DUE = 1_000
IDLE_SECONDS = 20
# The default number of agents at once.
AGENTS = 8
CALLS_AT_ONCE = 100
ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Sydney"]
TASK = {"taskPrompt": "Say hello", "provider": "bench"}
# Long enough to create the schedules that fall due.
LEAD_SECONDS = 15
POLL_SECONDS = 0.02
BURST_SECONDS = 60

EMPTY = "Idle with no schedule, % of a core"
WAITING = f"Idle with {IDLE:,} schedules, % of a core"
ADMITTED = f"{DUE:,} due in one second: all admitted after, s"
HELD_UP = "Slowest other write meanwhile, s"
TARGETS = {WAITING: 1, ADMITTED: 2}


async def call_each(socket, method, all_params):
    results = []
    for start in range(0, len(all_params), CALLS_AT_ONCE):
        calls = [socket.call(method, **each) for each in all_params[start : start + CALLS_AT_ONCE]]
        results += await asyncio.gather(*calls)
    return results


def idle_schedule(number):
    """Cron rules, most of them different, for a month that is half a year away."""
    month = (datetime.now(UTC).month + 5) % 12 + 1
    cron = f"{number % 60} {number // 60 % 24} {number % 28 + 1} {month} *"
    return {"name": "idle", "cron": cron, "timezone": ZONES[number % len(ZONES)], "task": TASK}


def due_schedule(number, due):
    """Cron rules too, so that each has a next time to work out."""
    zone = ZONES[number % len(ZONES)]
    minute = datetime.fromtimestamp(due, ZoneInfo(zone)).minute
    return {"name": "due", "cron": f"{minute} * * * *", "timezone": zone, "task": TASK}


async def idle_percent(server):
    used, began = server.cpu_seconds(), time.monotonic()
    await asyncio.sleep(IDLE_SECONDS)
    return 100 * (server.cpu_seconds() - used) / (time.monotonic() - began)


async def burst(server, socket):
    """The seconds until all were committed, and the slowest other write meanwhile."""
    due = (int(time.time()) + LEAD_SECONDS) // 60 * 60 + 60
    rules = [due_schedule(number, due) for number in range(DUE)]
    created = await call_each(socket, "schedule.create", rules)
    if {datetime.fromisoformat(each["nextRunAt"]).timestamp() for each in created} != {due}:
        raise RuntimeError("The machine is too busy: the schedules were not created in time.")
    await asyncio.sleep(due - time.time())
    slowest = 0
    # Read from outside, so that only what has been committed counts.
    with closing(sqlite3.connect(server.home / "data" / "bridge.db")) as store:
        async with asyncio.timeout(BURST_SECONDS):
            while store.execute("SELECT count(*) FROM turns").fetchone()[0] < DUE:
                began = time.monotonic()
                await socket.call("session.cancel", sessionId="none")
                slowest = max(slowest, time.monotonic() - began)
                await asyncio.sleep(POLL_SECONDS)
    seconds = time.time() - due
    refs = [{"scheduleId": each["scheduleId"]} for each in created]
    for page in await call_each(socket, "schedule.history", refs):
        if [bool(entry["turnId"]) for entry in page["occurrences"]] != [True]:
            raise RuntimeError(f"A schedule did not fire exactly once: {page}")
    return seconds, slowest


async def measure(only):
    async with servers.running(servers.bridge, AGENTS) as server:
        address = f"ws://127.0.0.1:{server.port}/acp"
        headers = {"Authorization": f"Bearer {servers.TOKEN}"}
        socket = Socket(await connect(address, additional_headers=headers, proxy=None))
        figures = {}
        # The first turn waits for the agents to have been probed.
        await socket.call("session.start", **TASK, sessionId="first")
        await socket.call("session.delete", sessionId="first")
        if only in "idle":
            figures[EMPTY] = await idle_percent(server)
        await call_each(socket, "schedule.create", [idle_schedule(n) for n in range(IDLE)])
        if only in "idle":
            figures[WAITING] = await idle_percent(server)
        if only in "burst":
            figures[ADMITTED], figures[HELD_UP] = await burst(server, socket)
        await socket.close()
        return figures


async def main(options):
    results = defaultdict(list)
    for run in range(options.runs):
        print(f"schedules: run {run + 1}", file=sys.stderr)
        for name, value in (await measure(options.only)).items():
            results[name].append(value)
    rows = [
        {"What": name, "Measured": spread(values, 2), "Target": _target(name)}
        for name, values in results.items()
    ]
    if rows:
        print_table(rows)
    return [
        f"over its target of {most}: {name}"
        for name, most in TARGETS.items()
        if results[name] and statistics.median(results[name]) >= most
    ]


def _target(name):
    return f"under {TARGETS[name]}" if name in TARGETS else ""
