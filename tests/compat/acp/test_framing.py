import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat.acp.framing import LineBuffer, LineTooLong, Run, decode, mend
from contract.events import DeltaEvent, ThoughtEvent
from tests.support.scripted_agent import chunk_line, line


def cut(data, points):
    edges = [0, *sorted(point % (len(data) + 1) for point in points), len(data)]
    return [data[start:end] for start, end in pairwise(edges)]


POINTS = st.lists(st.integers(min_value=0), max_size=12)


@given(st.lists(st.text() | st.integers(0, 99)), POINTS, st.booleans())
def test_what_is_decoded_does_not_depend_on_where_reads_end(items, points, escaped):
    lines = [chunk_line(i) if isinstance(i, str) else line(id=i, result=None) for i in items]
    stream = "".join(json.dumps(json.loads(x), ensure_ascii=escaped) + "\n" for x in lines).encode()
    buffer = LineBuffer(len(stream))
    heard = [item for piece in cut(stream, points) for item in decode(buffer.feed(piece))]
    flat = [x for item in heard for x in (item.text if isinstance(item, Run) else [item["id"]])]
    assert flat == [x for item in items for x in (item if isinstance(item, str) else [item])]


@given(st.lists(st.integers(0, 20), min_size=1), POINTS)
def test_a_line_is_too_long_exactly_when_it_passes_the_limit(lengths, points):
    buffer = LineBuffer(10)
    pieces = cut(b"\n".join(b"x" * length for length in lengths), points)
    if max(lengths) > 10:
        with pytest.raises(LineTooLong):
            list(map(buffer.feed, pieces))
    else:
        assert b"".join(map(buffer.feed, pieces)).count(b"\n") == len(lengths) - 1


@given(st.binary())
def test_no_bytes_make_decoding_fail_or_spoil_the_next_line(junk):
    assert list(decode(junk + b"\n" + chunk_line("ok")))[-1] == Run(DeltaEvent, "ok")


@given(st.text(), POINTS)
def test_text_cut_between_utf16_units_is_put_together_again(text, points):
    raw = text.encode("utf-16-le")
    units = "".join(chr(raw[i] | raw[i + 1] << 8) for i in range(0, len(raw), 2))
    mended, half = "", ""
    for piece in cut(units, points):
        [run] = decode(chunk_line(piece))
        whole, half = mend(half + run.text)
        mended += whole
    assert (mended, half) == (text, "")


def test_adjacent_chunks_of_one_kind_are_joined():
    lines = chunk_line("a") + chunk_line("b") + chunk_line("c", "agent_thought_chunk")
    runs = [Run(DeltaEvent, "ab"), Run(ThoughtEvent, "c")]
    assert list(decode(lines)) == runs
    assert list(decode(lines + b"noise\n" + lines)) == [*runs, "noise", *runs]
