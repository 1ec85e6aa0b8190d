import subprocess
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat.acp import tools, updates
from contract.approvals import Action
from contract.events import Event

WORK = Path("/work")


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ({"kind": "read", "rawInput": {"path": "a"}}, "read"),
        ({"kind": "read", "rawInput": {"command": "cat a"}}, "execute"),
        ({"kind": "other", "rawInput": {"arguments": {"command": "cat a"}}}, "execute"),
        ({"kind": "search", "rawInput": {"cmd": ["rg", "a"]}}, "execute"),
        ({"kind": "edit", "rawInput": {"command": "sed -i s/a/b/ a"}}, "execute"),
        ({"kind": "think", "content": [{"type": "diff", "path": "a", "newText": "x"}]}, "edit"),
        ({"kind": "read", "rawInput": {"url": "https://example.com"}}, "fetch"),
        ({"kind": "teleport"}, "other"),
    ],
)
def test_a_call_is_never_reported_as_less_than_it_shows(call, kind):
    assert tools.to_action(call, WORK).tool_kind == kind


def test_every_path_that_a_call_names_is_found():
    call = {
        "locations": [{"path": "/work/a"}],
        "content": [{"type": "diff", "path": "b", "newText": ""}],
        "rawInput": {"file_path": "a", "paths": ["~/c"], "pattern": "../*", "glob": "*.py"},
    }
    expected = ["/work/a", "/work/b", str(Path.home() / "c"), "/work/../*"]
    assert tools.to_action(call, WORK).paths == expected


def test_a_command_in_words_keeps_its_quoting():
    call = {"rawInput": {"command": ["sh", "-c", "a; b"]}}
    assert tools.to_action(call, WORK).command == "sh -c 'a; b'"


def test_a_switch_of_mode_is_a_plan():
    action = tools.to_action({"kind": "switch_mode", "rawInput": {"plan": "Do it."}}, WORK)
    assert (action.kind, action.detail) == ("plan", "Do it.")


NUMBERED = "".join(f"{i}\n" for i in range(3000))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a\nb\nc\n", "a\nB\nc\n"),
        ("a", "a\n"),
        ("a\n", ""),
        ("a\u2028b\n", "a\u2028c"),
        (NUMBERED, NUMBERED.replace("\n1500\n", "\nmiddle\n").replace("\n1600\n", "\n")),
        (NUMBERED, NUMBERED.replace("7", "seven")),
    ],
    ids=["line", "newline", "emptied", "separator", "two hunks", "too long to compare"],
)
def test_git_can_apply_a_diff(tmp_path, old, new):
    (tmp_path / "file").write_text(old)
    patch = tools.unified_diff("file", old, new).encode()
    subprocess.run(["git", "apply", "-p0"], input=patch, cwd=tmp_path, check=True)
    assert (tmp_path / "file").read_text() == new


WORDS = st.sampled_from(
    [
        *("kind", "status", "title", "content", "type", "diff", "text", "path", "oldText"),
        *("newText", "locations", "rawInput", "rawOutput", "command", "args", "plan", "read"),
        *("entries", "availableCommands", "name", "used", "size", "cost"),
    ]
)
JUNK = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
UPDATE_KINDS = st.sampled_from(["plan", "available_commands_update", "usage_update"])


@given(st.dictionaries(WORDS, JUNK, max_size=6), UPDATE_KINDS)
def test_a_malformed_update_still_gives_well_typed_results(update, kind):
    msgspec.json.decode(msgspec.json.encode(tools.to_action(update, WORK)), type=Action)
    other = updates.to_event(update | {"sessionUpdate": kind})
    for event in filter(None, [tools.to_event(update, update, WORK), other]):
        msgspec.json.decode(msgspec.json.encode(event), type=Event)
