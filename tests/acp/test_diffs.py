"""Unified diffs as ACP's blocks, and code in Markdown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bridge.acp.diffs import diff_blocks
from bridge.acp.markdown import fenced
from compat.acp.tools import unified_diff

LINES = st.sampled_from(["a", "", "-- /x", "++ /x", "@@ -1 +1 @@", "\\ No newline at end of file"])
FILES = st.lists(LINES, max_size=12).map("\n".join)


@given(FILES, FILES)
def test_the_blocks_are_passages_of_the_two_files(old, new):
    blocks = diff_blocks(unified_diff("/f", old, new))
    assert bool(blocks) == (old != new)
    assert all(block["oldText"] in old and block["newText"] in new for block in blocks)
    growth = sum(len(block["newText"]) - len(block["oldText"]) for block in blocks)
    assert growth == len(new) - len(old)


def test_a_new_file_has_no_old_text():
    [block] = diff_blocks(unified_diff("/f", None, "x\n"))
    assert block == {"type": "diff", "path": "/f", "oldText": None, "newText": "x\n"}


@pytest.mark.parametrize(
    "rest",
    ["stray\n", "--- /g\n+++ /g\n", "--- /g\n+++ /h\n@@ -1 +1 @@\n-a\n+b\n", "@@ -1,2 +1 @@\n-a\n"],
)
def test_a_diff_that_blocks_would_show_in_part_gives_none(rest):
    assert diff_blocks(unified_diff("/f", "a\n", "b\n") + rest) == []


@given(st.text("`~\n a#"))
def test_no_text_gets_out_of_its_fence(text):
    assert [token.type for token in MarkdownIt().parse(fenced(text))] == ["fence"]
