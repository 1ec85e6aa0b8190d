"""`acp-bridge approval`, as a real process against a real bridge."""

import csv
import json

import pytest

from tests.approvals.team import PUSH_IS_P3, Team
from tests.cli.programs import Shell
from tests.support.scripted_agent import script

HOSTILE = "echo fine\r\x1b[2K\x1b[8m\x9b1A\u202e\u200b; rm -rf ~\nIt is harmless"


@pytest.fixture
async def bridge(start_bridge):
    return await start_bridge(approvals=PUSH_IS_P3)


@pytest.fixture
async def team(bridge):
    return await Team.of(bridge, {"ci": "runner", "ann": "approver"})


async def test_an_agents_text_cannot_act_on_the_approvers_terminal(team, shell):
    asking = f"say({HOSTILE!r}); say(ask({HOSTILE!r}, title='\\x1b]0;x\\x07List files'))"
    turn = team.ci.socket.begin_turn(script(asking))
    approval_id = (await team.ci.socket.pending_approval())["approvalId"]
    commands = [["list"], ["show", approval_id], ["list", "--json"], ["export"]]
    for program in [shell.start("approval", *each, terminal="stdout") for each in commands]:
        assert await program.finish() == 0
        lines = program.stdout.text.split("\r\n")
        assert "; rm -rf ~" in program.stdout.text
        assert not set("".join(lines)) & set("\r\n\x1b\x9b\x07\u202e")
        assert not any(line.startswith("It is harmless") for line in lines)

    done = await shell.run("approval", "deny", approval_id, "apr-none", "--comment", "no")
    assert (done.status, done.stdout.text) == (1, f"{approval_id} is denied: no\n")
    assert "no approval 'apr-none' (NOT_FOUND)" in done.stderr.text
    assert (await turn)["approvalsDenied"] == 1


async def test_a_script_gates_its_step_on_two_people(team, bridge, shell):
    with Shell(bridge.work, bridge.environ | {"BRIDGE_AUTH_TOKEN": team.ci.token}) as ci:
        gate = ci.start("approval", "stage", "Deploy", "--level", "P3", "--wait")
        asked = await team.ann.socket.pending_approval()
        voted = await shell.run("approval", "allow", asked["approvalId"])
        assert "with the vote of owner: it waits for ann" in voted.stdout.text
        await team.ann.allow(asked)
        assert (await gate.finish(), gate.stdout.text) == (0, f"{asked['approvalId']}\n")
        assert (await team.ci.get(asked))["history"][-1]["event"] == "CONSUMED"

        refused = ci.start("approval", "stage", "Deploy again", "--wait", "--json")
        await team.ann.socket.decide("deny")
        assert (await refused.finish(), json.loads(refused.stdout.text)["status"]) == (3, "denied")


async def test_transfer_delegate_and_explain(team, shell):
    gate = await team.owner.gate()
    moved, delegated, explained = programs = [
        shell.start("approval", *arguments)
        for arguments in (
            ["transfer", gate["approvalId"], "--to", "ann"],
            ["delegate", "ann", "--until", "2099-01-01T02:00:00+02:00"],
            ["explain", "make && git push", "--user", "ci"],
        )
    ]
    assert [await program.finish() for program in programs] == [0, 0, 0]
    assert "waits for ann" in moved.stdout.text
    assert delegated.stdout.text.split()[-1] == "2099-01-01T00:00:00Z"
    assert explained.stdout.text.startswith("P3: waits for two people\n")
    assert "the rule pushes" in explained.stdout.text


async def test_an_export_is_exact_as_json_and_inert_as_csv(team, shell):
    titles = ["=1+1", " @SUM(A1)", "-2", 'a,"b"\n=3', "修复", *["filler"] * 96]
    for title in titles:
        await team.owner.gate(title=title)
    lines, table = (shell.start("approval", "export", "--format", f) for f in ("jsonl", "csv"))
    assert (await lines.finish(), await table.finish()) == (0, 0)
    assert [json.loads(line)["title"] for line in lines.stdout.text.splitlines()] == titles
    rows = list(csv.DictReader(table.stdout.text.splitlines()))
    inert = ["'=1+1", "' @SUM(A1)", "'-2", 'a,"b"\\n=3', *titles[4:]]
    assert [row["title"] for row in rows] == inert
