"""The figures behind `/metrics`.

Counting takes a few additions, so prometheus-client is loaded only by the first scrape.
"""

import asyncio
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import TYPE_CHECKING

from bridge.version import build_info
from contract.turns import TurnStatus
from orchestrator.gauges import Levels
from orchestrator.status import Status

if TYPE_CHECKING:
    from prometheus_client import Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
LAG_SAMPLE_SECONDS = 1.0

_PREFIX = "acp_bridge_"
_QUICK = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0)
_SLOW = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0)
_LEVELS = {
    "queued_turns": "Turns that wait for their session or for a slot.",
    "running_turns": "Turns that are running or waiting for an approval.",
    "live_agents": "Agents that serve a session.",
    "spare_agents": "Agents that are kept ready.",
    "pending_approvals": "Approvals that wait for a decision.",
}


class _Durations:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def add(self, seconds: float) -> None:
        self._counts[bisect_left(self._bounds, seconds)] += 1
        self.total += seconds

    def buckets(self) -> list[tuple[str, float]]:
        return list(zip([*map(str, self._bounds), "+Inf"], accumulate(self._counts), strict=True))


class Metrics:
    """Make it on the event loop, and `close` it there."""

    def __init__(self, status: Status) -> None:
        self._status = status
        self._turns: Counter[tuple[str, str]] = Counter()
        self._first_text: dict[str, _Durations] = defaultdict(lambda: _Durations(_SLOW))
        self._commits = _Durations(_QUICK)
        self._lag = _Durations(_QUICK)
        status.observers.turn_ended.append(self._count_turn)
        status.observers.first_text.append(lambda name, took: self._first_text[name].add(took))
        status.observers.commit.append(self._commits.add)
        self._set_timer()

    def close(self) -> None:
        self._timer.cancel()

    async def scrape(self) -> bytes:
        from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

        families = list(self._families(await self._status.levels()))

        class Snapshot:
            def collect(self) -> list["Metric"]:
                return families

        registry = CollectorRegistry()
        registry.register(Snapshot())
        ProcessCollector(registry=registry)
        return generate_latest(registry)

    def _count_turn(self, status: TurnStatus, provider: str) -> None:
        self._turns[status.value, provider] += 1

    def _set_timer(self) -> None:
        due = time.monotonic() + LAG_SAMPLE_SECONDS
        self._timer = asyncio.get_running_loop().call_later(LAG_SAMPLE_SECONDS, self._note_lag, due)

    def _note_lag(self, due: float) -> None:
        self._lag.add(max(0.0, time.monotonic() - due))
        self._set_timer()

    def _families(self, levels: Levels) -> Iterator["Metric"]:
        from prometheus_client import core

        def histogram(
            name: str, meaning: str, labels: list[str], series: Mapping[str, _Durations]
        ) -> "Metric":
            family = core.HistogramMetricFamily(_PREFIX + name, meaning, labels=labels)
            for value, durations in series.items():
                family.add_metric([value], durations.buckets(), durations.total)
            return family

        build = {"version": build_info().version, "commit": build_info().commit}
        yield core.InfoMetricFamily(f"{_PREFIX}build", "The running release.", build)
        turns = core.CounterMetricFamily(
            f"{_PREFIX}turns", "Turns that have ended.", labels=["outcome", "provider"]
        )
        for labels, count in self._turns.items():
            turns.add_metric(labels, count)
        yield turns
        for name, meaning in _LEVELS.items():
            yield core.GaugeMetricFamily(_PREFIX + name, meaning, getattr(levels, name))
        meaning = "From a turn's admission to its first text."
        yield histogram("first_text_seconds", meaning, ["provider"], self._first_text)
        yield histogram("commit_seconds", "A write to the store.", [], {"": self._commits})
        yield histogram("loop_lag_seconds", "How late a timer fires.", [], {"": self._lag})
