"""What it costs a server to relay an agent's text. The method is in docs/performance.md."""

import asyncio
import statistics
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from tests.bench import relay_clients, servers
from tests.bench.figures import percentile, print_table, spread
from tests.support.scripted_agent import script

NUMBER_DIGITS = 8
CHUNK_BYTES = 24
RUN_SECONDS = 180
# The most that the bridge should use in the burst, as a share of the better peer's CPU.
TARGET_SHARE = 0.2


@dataclass(frozen=True)
class Load:
    name: str
    agents: int
    chunks: int
    # Chunks a second from each agent. Zero means flat out.
    rate: int = 0

    def prompt(self):
        """Each chunk holds its number and the microsecond at which it was written."""
        return script(f"""
            began = time.monotonic()
            for number in range({self.chunks}):
                if {self.rate}:
                    time.sleep(max(0, began + number / {self.rate} - time.monotonic()))
                say("%08d%016d" % (number, time.monotonic_ns() // 1000))
        """)

    def head_start(self, index):
        """Paced turns begin over one second, and out of step, as unrelated turns would."""
        return index / self.agents * (1 + 1 / self.rate) if self.rate else 0


LOADS = [Load("burst", agents=4, chunks=25_000), Load("paced", agents=50, chunks=500, rate=50)]
BRIDGES = {
    "acp-bridge, WebSocket": (servers.bridge, relay_clients.BridgeWebSocket),
    "acp-bridge, SSE": (servers.bridge, relay_clients.BridgeSse),
}
PEERS = {
    "sandbox-agent": (servers.sandbox_agent, relay_clients.SandboxAgent),
    "stdio-to-ws": (servers.stdio_to_ws, relay_clients.StdioToWs),
}


@dataclass
class Run:
    cpu_microseconds: float = 0
    seconds: float = 0
    lost: int = 0
    # Chunks that came twice or too late, and scraps of text that are no chunk.
    misplaced: int = 0
    first_delays: list[float] = field(default_factory=list)
    later_delays: list[float] = field(default_factory=list)

    def count(self, texts, expected):
        """Check one turn's text, as (time of arrival, text) pairs, chunk by chunk."""
        numbers, latest, rest = set(), -1, ""
        for at, text in texts:
            rest += text
            whole = len(rest) - len(rest) % CHUNK_BYTES
            for start in range(0, whole, CHUNK_BYTES):
                number = int(rest[start : start + NUMBER_DIGITS])
                written = int(rest[start + NUMBER_DIGITS : start + CHUNK_BYTES]) / 1e6
                (self.later_delays if number else self.first_delays).append((at - written) * 1e3)
                self.misplaced += not latest < number < expected
                latest = max(latest, number)
                numbers.add(number)
            rest = rest[whole:]
        self.misplaced += bool(rest)
        self.lost += len(set(range(expected)) - numbers)


async def measure(load, recipe, client):
    async with asyncio.timeout(RUN_SECONDS), AsyncExitStack() as stack:
        server = await stack.enter_async_context(servers.running(recipe, load.agents))
        sessions = [
            await stack.enter_async_context(client(server, f"s{index}"))
            for index in range(load.agents)
        ]
        for session in sessions:
            await session.open()
        # A first turn starts each agent, which is not what is measured here.
        await asyncio.gather(*(session.prompt("warm up") for session in sessions))
        for session in sessions:
            session.texts()

        async def turn(index):
            await asyncio.sleep(load.head_start(index))
            await sessions[index].prompt(load.prompt())

        began, cpu = time.monotonic(), server.cpu_seconds()
        await asyncio.gather(*map(turn, range(load.agents)))
        run = Run((server.cpu_seconds() - cpu) * 1e6 / (load.agents * load.chunks))
        for session in sessions:
            texts = session.texts()
            run.seconds = max([run.seconds, *(at - began for at, text in texts if text)])
            run.count(texts, load.chunks)
        return run


def row(load, name, runs):
    cells = {
        load.name.capitalize(): name,
        "µs CPU a chunk": spread([run.cpu_microseconds for run in runs]),
        "Chunks lost": spread([run.lost for run in runs], 0),
        "Out of order": spread([run.misplaced for run in runs], 0),
    }
    if not load.rate:
        return cells | {"Seconds": spread([run.seconds for run in runs], 2)}
    return cells | {
        "First chunk, ms": spread([percentile(run.first_delays, 0.5) for run in runs]),
        "Later chunks, ms": spread([percentile(run.later_delays, 0.5) for run in runs]),
        "Later, 99th percentile": spread([percentile(run.later_delays, 0.99) for run in runs]),
    }


def compare(load, results):
    cpu = {
        name: statistics.median(run.cpu_microseconds for run in runs)
        for name, runs in results.items()
    }
    if not PEERS.keys() <= cpu.keys():
        return
    best = min(PEERS, key=cpu.get)
    for name in BRIDGES:
        share = cpu[name] / cpu[best]
        verdict = f" (target {TARGET_SHARE}: {'met' if share <= TARGET_SHARE else 'MISSED'})"
        print(f"{name}: {share:.2f} of {best}'s CPU{'' if load.rate else verdict}")


async def main(options):
    faults = []
    for load in LOADS:
        results = defaultdict(list)
        # Servers take turns, so that a busy spell on the machine does not fall on one of them.
        for _ in range(options.runs):
            for name, (recipe, client) in (BRIDGES | PEERS).items():
                if options.only in (case := f"{load.name}: {name}"):
                    print(case, file=sys.stderr)
                    results[name].append(run := await measure(load, recipe, client))
                    if name in BRIDGES and (run.lost or run.misplaced):
                        faults.append(f"{case} lost {run.lost} and misplaced {run.misplaced}")
        if results:
            print_table([row(load, name, runs) for name, runs in results.items()])
            compare(load, results)
    return faults
