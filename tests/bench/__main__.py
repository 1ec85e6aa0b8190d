"""Run benchmarks: `make bench`, or `make bench ARGS="relay --runs 1 --only burst"`."""

import argparse
import importlib
import os
import platform
import sys
from pathlib import Path

import psutil
import uvloop


def main():
    known = sorted(
        path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(known)}")
    parser.add_argument("--runs", type=int, default=5, help="how often to repeat each measurement")
    parser.add_argument("--only", default="", help="only the cases whose names contain this")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        parser.error("third-party servers run only where there is no network: use `make bench`")

    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(f"{machine}, load average {os.getloadavg()[0]:.1f} at the start")
    faults = []
    for name in options.names or known:
        faults += uvloop.run(importlib.import_module(f"tests.bench.bench_{name}").main(options))
    sys.exit("\n".join(faults) or 0)


main()
