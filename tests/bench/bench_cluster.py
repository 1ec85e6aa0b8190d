"""Turns a second and the delay of events: on SQLite, and on PostgreSQL with one node and two."""

import asyncio
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from tests.bench.figures import percentile, print_table, spread
from tests.bench.servers import cpu_seconds
from tests.support.harness import BridgeProcess, scripted
from tests.support.postgres import Postgres
from tests.support.rpc import eventually
from tests.support.scripted_agent import script

SESSIONS = 8
TURNS = 150
STREAMS = 20
CHUNKS = 100
STREAM = script(f"for n in range({CHUNKS}): say(f'{{time.monotonic()}} '); time.sleep(0.05)")


def database_cpu(server):
    family = [server.pid(), *(child.pid for child in psutil.Process(server.pid()).children())]
    return sum(map(cpu_seconds, family))


async def turns_a_second(nodes):
    sockets = [await nodes[n % len(nodes)].connect() for n in range(SESSIONS)]

    async def converse(number, count):
        for _ in range(count):
            assert (await sockets[number].turn("hi", f"turns{number}"))["success"]

    await asyncio.gather(*(converse(number, 1) for number in range(SESSIONS)))
    began = time.monotonic()
    await asyncio.gather(*(converse(number, TURNS) for number in range(SESSIONS)))
    return SESSIONS * TURNS / (time.monotonic() - began)


class Arrivals(list):
    """Stands in for a socket's list of events, and notes when each came."""

    def append(self, event):
        super().append((time.monotonic(), event))


async def delays(nodes):
    """For a subscriber on each node: by chunk, the milliseconds since the agent wrote it."""
    names = [f"stream{number}" for number in range(STREAMS)]
    starter, *watchers = [await node.connect() for node in [nodes[0], *nodes]]
    for name in names:
        await starter.turn("hi", name)
    for watcher in watchers:
        watcher.events = Arrivals()
        await asyncio.gather(*(watcher.call("session.subscribe", sessionId=name) for name in names))
    for name in names:
        await starter.turn(STREAM, name, wait=False)
        await asyncio.sleep(0.05 / STREAMS)
    for name in names:
        await starter.call("session.wait", sessionId=name)
    await asyncio.sleep(0.5)
    found = [
        {
            stamp: (at - float(stamp)) * 1000
            for at, event in watcher.events
            for stamp in event.get("delta", "").split()
        }
        for watcher in watchers
    ]
    assert all(len(each) == STREAMS * CHUNKS for each in found)
    return found, len(watchers[0].events)


async def measure(server, count):
    async with AsyncExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        environ = {"BRIDGE_DATABASE_URL": server and server.new_database()}
        config = {
            "providers": {"scripted": scripted()},
            "runtime": {"max_live": 64, "sandbox": None},
        }
        nodes = [
            await stack.enter_async_context(
                BridgeProcess(root / str(n), config | {"environ": environ})
            )
            for n in range(count)
        ]

        async def acquainted():
            return len((await nodes[0].post("system.status"))["nodes"]) == count

        await eventually(acquainted)
        spent = [server and database_cpu(server)]
        figures = {"turns": await turns_a_second(nodes)}
        spent.append(server and database_cpu(server))
        (near, *far), events = await delays(nodes)
        figures |= {
            "median": statistics.median(near.values()),
            "p99": percentile(near.values(), 0.99),
        }
        if far:
            figures["added"] = percentile([far[0][stamp] - near[stamp] for stamp in near], 0.99)
        if server:
            figures["turn"] = (spent[1] - spent[0]) * 1000 / (SESSIONS * TURNS)
            figures["event"] = (database_cpu(server) - spent[1]) * 1000 / events
        return figures


COLUMNS = {
    "Turns a second": ("turns", 0),
    "Delay, median ms": ("median", 1),
    "Delay, 99th percentile": ("p99", 1),
    "Added on the other node, 99th percentile": ("added", 1),
    "Database CPU a turn, ms": ("turn", 2),
    "Database CPU an event, ms": ("event", 3),
}


async def main(options):
    rows = []
    with Postgres(fsync="on") as server:
        for name, database, count in [
            ("SQLite", None, 1),
            ("PostgreSQL, one node", server, 1),
            ("PostgreSQL, two nodes", server, 2),
        ]:
            runs = [await measure(database, count) for _ in range(options.runs)]
            cells = {
                title: spread([run[key] for run in runs], digits) if key in runs[0] else ""
                for title, (key, digits) in COLUMNS.items()
            }
            rows.append({"Store": name, **cells})
    print_table(rows)
    return []
