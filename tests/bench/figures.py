"""Turning repeated measurements into a table."""

import statistics


def spread(values, digits=1):
    """The median, with the lowest and highest values if they differ."""
    middle, low, high = (f"{pick(values):,.{digits}f}" for pick in (statistics.median, min, max))
    return middle if low == high else f"{middle} ({low} to {high})"


def percentile(values, fraction):
    return sorted(values)[int(fraction * (len(values) - 1))]


def print_table(rows):
    """Print dictionaries with the same keys as a Markdown table."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print("\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines))
