"""Reading what the Codex app-server reports and asks."""

import pytest

from compat.provider import Answer, Verdict
from compat.remote.codex import items


@pytest.mark.parametrize(
    ("rules", "allows"),
    [
        ("", False),
        ('prefix_rule(["ls"])', True),
        ('prefix_rule(pattern=["ls"], decision="allow")', True),
        ('# prefix_rule(["ls"])\nprefix_rule(["rm"],\n decision = "forbidden")', False),
        ('prefix_rule(["rm"], decision="prompt")\nprefix_rule(["ls"])', True),
        ('prefix_rule(["ls"])  # decision="prompt"', True),
    ],
)
def test_a_rule_allows_unless_it_says_otherwise(rules, allows):
    assert items.allows_unasked(rules) is allows


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("/bin/bash -lc 'git push'", "git push"),
        ("./bash -lc 'git status'", None),
        ("/bin/sh -c ls extra", None),
        ("echo 'unclosed", None),
    ],
)
def test_only_the_systems_own_shell_is_left_out_of_a_command(command, shown):
    method = "item/commandExecution/requestApproval"
    question = items.question_of(method, {"command": command}, None)
    assert question.action.command == (shown or command)
    decisions = [question.respond(Answer(verdict))[0]["decision"] for verdict in Verdict]
    assert decisions == ["accept", "decline", "cancel"]


def test_a_patch_names_every_path_that_it_touches():
    changes = [
        {"path": "/a", "kind": {"type": "update", "move_path": "/b"}, "diff": "@@ -1 +1 @@\n"},
        {"path": "/c", "kind": {"type": "delete"}, "diff": "old\n"},
    ]
    call = items.tool_event({"type": "fileChange", "id": "i", "changes": changes}, ended=False)
    action = items.question_of("item/fileChange/requestApproval", {"itemId": "i"}, call).action
    assert (action.tool_kind, sorted(action.paths)) == ("delete", ["/a", "/b", "/c"])
    assert "-old\n" in action.diff


def test_a_question_offers_its_options_and_returns_the_choice():
    asked = {"id": "q", "question": "Which?", "options": [{"label": "A"}, {"label": "B"}]}
    question = items.question_of("item/tool/requestUserInput", {"questions": [asked]}, None)
    assert [choice.id for choice in question.action.choices] == ["A", "B"]
    assert question.respond(Answer(Verdict.ALLOW, "B"))[0] == {"answers": {"q": {"answers": ["B"]}}}
    assert question.respond(Answer(Verdict.DENY))[0] == {"answers": {}}


def test_leave_to_call_an_mcp_tool_is_an_action_and_not_a_question():
    params = {"message": "Run x?", "_meta": {"codex_approval_kind": "mcp_tool_call"}}
    question = items.question_of("mcpServer/elicitation/request", params, None)
    assert question.action.kind == "tool"
    assert question.respond(Answer(Verdict.DENY))[0] == {"action": "decline"}
