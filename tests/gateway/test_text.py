"""Text on its way to the gateway, and back."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat.gateway.prompts import disarm
from compat.gateway.updates import Prose

PIECES = ["/exec", "/APPROVE", "/ex", "ec", "\x01", " ", "\n", "\ufeff", "\u3000", ":", "!", "a"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_command_survives_and_no_visible_character_is_lost(text):
    disarmed = disarm(text)
    assert disarmed.startswith("\u200b")
    assert not re.search(r"[\s\ufeff]/(exec|approve)($|[\s\ufeff:])", disarmed, re.IGNORECASE)
    assert disarmed.replace("\u200b", "") == text.replace("\x01", "")


@pytest.mark.parametrize(
    "text", ["ls /tmp /exec/bin /model.py", 'get("/status")', "https://a.test/exec", "a\tb\r\n"]
)
def test_paths_and_code_are_left_alone(text):
    assert disarm(text)[1:] == text


@given(st.text(), st.lists(st.integers(0, 30)))
def test_increments_add_up_whatever_is_missed_or_heard_late(final, lengths):
    prose = Prose()
    told = "".join(prose.advance(final[:length]) for length in lengths)
    rest, output = prose.conclude(final)
    assert ((told + rest).strip(), output) == (final.strip(), None)


@pytest.mark.parametrize(
    ("after", "final", "added"),
    [("Done", "Done.", "\n\nDone."), ("Looking. Done", "Done", " Done")],
)
def test_text_after_a_tool_may_start_afresh_or_go_on(after, final, added):
    prose = Prose()
    prose.advance("Looking.")
    prose.interrupt()
    told = prose.advance(after)
    rest, output = prose.conclude(final)
    assert (told + rest, output) == (added, None)


@pytest.mark.parametrize("rewrite", ["Right", "Wrong", ""])
def test_a_rewritten_answer_is_given_whole(rewrite):
    prose = Prose()
    prose.advance("Wrong, it seems")
    assert prose.advance(rewrite) == ""
    final = rewrite or "Right"
    assert prose.conclude(final) == ("", final)
