"""Benchmarks. Each `bench_NAME.py` is one, with a `main(options)` that returns its faults."""
