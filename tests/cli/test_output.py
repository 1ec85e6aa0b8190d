import json
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from bridge.cli import output

BIDI = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
hostile_text = st.text(st.characters(codec="utf-8") | st.sampled_from(f"\x1b\r\b\x9b\x7f{BIDI}"))


def active(text):
    return {c for c in text if unicodedata.category(c) == "Cc" or c in BIDI}


@given(hostile_text)
def test_nothing_left_in_prose_or_in_a_line_can_act_on_a_terminal(text):
    assert active(output.prose(text)) <= {"\n", "\t"}
    assert not active(output.visible(text))


def test_prose_keeps_other_scripts_and_joined_emoji():
    assert output.prose("修复\tשלום 👩\u200d💻\r\n") == "修复\tשלום 👩\u200d💻\n"


def test_a_line_shows_invisible_characters():
    assert output.visible("rm\u200b\xa0-rf\r\n修") == r"rm\u200b\xa0-rf\r\n修"


def test_printed_json_is_inert_and_means_the_same(capfd):
    value = {"text": f"\x1b\x7f\x9b{BIDI}\\\u202e修"}
    output.print_json(value)
    printed = capfd.readouterr().out
    assert active(printed) == {"\n"}
    assert json.loads(printed) == value
