import json

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from bridge.server.envelope import Call, Refused, error_reply, read_frame
from contract.frames import shorten, split_text
from contract.mistakes import explain
from contract.settings import Limits, Settings
from contract.turns import TurnParams
from contract.wire import decode_json

any_text = st.text(st.characters(codec=None) | st.sampled_from("\\u\ud83d\ude00\x00"))


def documents(keys):
    scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
    return st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner))


@given(any_text)
def test_half_a_surrogate_pair_is_replaced_and_all_else_is_kept(text):
    repaired = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert decode_json(json.dumps(text).encode()) == repaired


@given(st.text(min_size=1), st.integers(1, 3000))
def test_split_text_fits_and_adds_up(seed, repeats):
    pieces = split_text(seed * repeats, 5000)
    assert "".join(pieces) == seed * repeats
    assert all(len(msgspec.json.encode(piece)) < 1000 for piece in pieces)


@given(documents(st.text()), st.integers(1, 40))
def test_anything_can_be_shortened_to_fit_and_keeps_its_ids(part, repeats):
    event = {"sessionId": "s" * 256, "input": [{"a": [part, "\x00" * 500] * repeats}] * 9}
    short = shorten(msgspec.json.encode(event), 30_000)
    assert len(short) <= 30_000
    assert (json.loads(short)["sessionId"], json.loads(short)["truncated"]) == ("s" * 256, True)


@given(
    st.binary() | documents(st.sampled_from(["id", "method", "params"])).map(msgspec.json.encode)
)
def test_any_bytes_are_a_frame_of_calls_and_refusals(data):
    for member in read_frame(data, Limits()).members:
        assert isinstance(member, Call | Refused)
        if isinstance(member, Refused):
            assert json.loads(error_reply(*member))["ok"] is False


KEYS = ["providers", "command", "env", "runtime", "routing", "taskPrompt", "metadata", "a.b[0]`"]


@given(documents(st.sampled_from(KEYS)), st.sampled_from([Settings, TurnParams]))
def test_every_mistake_can_be_explained(value, kind):
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        assert "[...]" not in str(explain(error, value, kind))
