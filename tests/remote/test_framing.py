"""Finding messages in what a WebSocket or an event stream delivers."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat.acp.framing import LineTooLong
from compat.remote.bridge.lines import EventParser
from compat.remote.link import Reframer

values = st.recursive(
    st.text('{}"\\\n é\ud83d') | st.integers(),
    lambda inner: st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=4,
)
messages = st.lists(st.fixed_dictionaries({"m": values}), max_size=5)


def cut(data, draw):
    points = sorted(draw(st.sets(st.integers(0, len(data)))) | {0, len(data)})
    return [data[start:end] for start, end in pairwise(points)]


def reframe(frames):
    reframer = Reframer(10_000)
    return [line for line in b"".join(map(reframer.feed, frames)).splitlines() if line.strip()]


@given(messages, st.data())
def test_a_stream_of_lines_may_be_cut_anywhere(sent, data):
    stream = "".join(json.dumps(message) + "\n" for message in sent).encode()
    assert list(map(json.loads, reframe(cut(stream, data.draw)))) == sent


@given(messages, st.data())
def test_one_message_a_frame_needs_no_newline_and_may_be_indented(sent, data):
    styles = st.tuples(st.sampled_from([None, 1]), st.sampled_from(["", "\n", "\r\n"]))
    frames = []
    for message in sent:
        indent, end = data.draw(styles)
        frames.append((json.dumps(message, indent=indent) + end).encode())
    assert list(map(json.loads, reframe(frames))) == sent


def test_noise_does_not_swallow_the_message_after_it():
    frames = [b"Starting", b'{"a":1}', b"{ not: json }", b'{"b":2}']
    assert reframe(frames) == frames


def test_a_line_that_never_ends_is_refused():
    reframer = Reframer(10)
    reframer.feed(b'{"a":"')
    with pytest.raises(LineTooLong):
        reframer.feed(b"0123456789")


@given(messages, st.sampled_from(["\n", "\r\n"]), st.data())
def test_server_sent_events_may_be_cut_anywhere_and_span_lines(sent, newline, data):
    lines = [": comment", ""]
    for message in sent:
        lines += [
            "event: x",
            *(f"data: {x}" for x in json.dumps(message, indent=1).split("\n")),
            "",
        ]
    parser = EventParser(10_000)
    pieces = cut("".join(line + newline for line in lines).encode(), data.draw)
    assert [json.loads(event) for piece in pieces for event in parser.feed(piece)] == sent


def test_an_event_that_never_ends_is_refused():
    with pytest.raises(LineTooLong):
        EventParser(20).feed(b"data: 0123456789\n" * 3)
