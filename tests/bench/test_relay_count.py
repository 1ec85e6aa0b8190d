"""The relay benchmark's count is what proves that nothing was lost, so it must be able to fail."""

import pytest

from tests.bench.bench_relay import Run


def chunks(*numbers):
    return "".join(f"{number:08d}{1_000_000:016d}" for number in numbers)


@pytest.mark.parametrize(
    ("text", "lost", "misplaced"),
    [
        (chunks(0, 1, 2), 0, 0),
        (chunks(0, 2), 1, 0),
        (chunks(0, 1, 1, 2), 0, 1),
        (chunks(0, 2, 1), 0, 1),
        (chunks(0, 1, 2)[:-1], 1, 1),
        ("", 3, 0),
    ],
)
def test_every_gap_repeat_and_swap_is_counted(text, lost, misplaced):
    run = Run()
    run.count([(1.5, text[:30]), (1.5, text[30:])], expected=3)
    assert (run.lost, run.misplaced) == (lost, misplaced)


def test_a_chunk_arrives_with_its_last_byte():
    run, text = Run(), chunks(0, 1)
    run.count([(1.5, text[:30]), (2.0, text[30:])], expected=2)
    assert (run.first_delays, run.later_delays) == ([500], [1000])
