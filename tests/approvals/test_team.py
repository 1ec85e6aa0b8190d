"""Who decides: assignees, delegates, transfers and two-person control."""

import subprocess

import pytest

from contract.wire import moment
from tests.approvals.team import PUSH_IS_P3, Person, Team, steps
from tests.support.rpc import RpcError, eventually
from tests.support.scripted_agent import script


async def refusal(call):
    with pytest.raises(RpcError) as raised:
        await call
    return raised.value.code


async def test_a_runners_command_goes_to_approvers_and_then_only_to_the_target(team):
    turn, asked = await team.ci.run()
    assert (asked["assignee"], asked["deciders"]) == (None, ["abe", "ann", "owner"])
    assert await refusal(team.ci.allow(asked)) == "FORBIDDEN"
    assert await refusal(team.mia.allow(asked)) == "NOT_FOUND"
    await team.ann.delegate(toUser="max")
    assert await refusal(team.max.allow(asked)) == "NOT_FOUND"

    moved = await team.ann.transfer(asked, toUser="mia", comment="yours")
    assert (moved["assignee"], moved["expiresAt"]) == ("mia", asked["expiresAt"])
    assert await refusal(team.ann.allow(asked)) == "FORBIDDEN"
    assert await refusal(team.ann.transfer(asked, toUser="abe")) == "FORBIDDEN"
    for other in (team.abe, team.max, team.owner):
        assert await refusal(other.allow(asked)) == "NOT_FOUND"
    assert await team.ann.titles() == []
    assert "touch made" in (await team.mia.get(asked))["context"]["prompt"]
    assert await refusal(team.mia.socket.call("session.events", sessionId="s")) == "NOT_FOUND"

    onward = (await team.mia.transfer(asked, toUser="abe"))["history"][-1]
    assert (onward["by"], onward["from"], onward["to"]) == ("mia", "mia", "abe")
    assert steps(await team.abe.allow(asked))[-1] == ("ALLOWED", "abe")
    assert await refusal(team.mia.allow(asked)) == "FORBIDDEN"
    assert await team.mia.titles(status="allowed") == ["touch made"]
    assert (await turn)["output"] == "o2"


async def test_a_transfer_to_someone_unfit_changes_nothing(team):
    gate = await team.mia.gate()
    await team.update("abe", disabled=True)
    for target in ("nobody", "abe", "ci", "bridge"):
        assert await refusal(team.mia.transfer(gate, toUser=target)) == "INVALID_PARAMS"
        assert await refusal(team.mia.delegate(toUser=target)) == "INVALID_PARAMS"
    assert await refusal(team.mia.transfer(gate, toUser="mia")) == "CONFLICT"
    assert await team.mia.get(gate) == gate


async def test_an_approval_cannot_be_passed_around_for_ever(team, monkeypatch):
    monkeypatch.setattr("orchestrator.approvals.decisions.MAX_HISTORY", 2)
    gate = await team.mia.transfer(await team.mia.gate(), toUser="max")
    assert await refusal(team.max.transfer(gate, toUser="mia")) == "LIMIT_EXCEEDED"
    assert (await team.max.allow(gate))["status"] == "allowed"


async def test_a_delegate_acts_under_both_names_until_revoked_or_ended(team, clock):
    await team.mia.deny(await team.mia.gate(title="earlier"))
    first, second = await team.mia.gate(title="first"), await team.mia.gate(title="second")
    made = await team.mia.delegate(toUser="max", until=moment(clock.now() + 100).isoformat())
    assert (await team.max.delegations())["delegations"] == [made]
    await team.max.delegate(toUser="ann")
    assert await refusal(team.ann.allow(first)) == "NOT_FOUND"
    assert await team.max.titles(status="all") == ["first", "second"]

    entry = (await team.max.allow(first))["history"][-1]
    assert (entry["by"], entry["onBehalfOf"]) == ("max", "mia")
    clock.jump(101)
    assert await refusal(team.max.allow(second)) == "NOT_FOUND"
    assert await refusal(team.mia.delegate(toUser="max", until=made["until"])) == "INVALID_PARAMS"

    await team.mia.delegate(toUser="max", until="9999-12-31T23:59:59-12:00")
    assert await team.max.titles() == ["second"]
    assert [(await team.mia.revoke(toUser="max"))["revoked"] for _ in "12"] == [True, False]
    assert await refusal(team.max.allow(second)) == "NOT_FOUND"
    assert await team.max.titles(status="all") == ["first"]


async def test_p3_takes_two_people_whatever_the_permission_and_any_deny_ends_it(team):
    turn, asked = await team.mia.run("cd app && git push", permission="full")
    assert (asked["level"], asked["rule"], asked["assignee"]) == ("P3", "pushes", None)
    await team.ann.delegate(toUser="max")
    assert await refusal(team.max.allow(asked)) == "NOT_FOUND"
    assert (await team.mia.allow(asked))["deciders"] == ["abe", "ann", "owner"]
    allowed = await team.ann.allow(asked)
    assert steps(allowed)[1:] == [("VOTED", "mia"), ("ALLOWED", "ann")]
    assert (allowed["votes"], (await turn)["output"]) == (["mia", "ann"], "o2")

    turn, asked = await team.ci.run("git push")
    await team.ann.allow(asked)
    assert (await team.abe.deny(asked))["status"] == "denied"
    assert (await turn)["output"] == "o3"


async def test_an_agent_cannot_approve_itself_and_one_person_is_one_vote(start_bridge, monkeypatch):
    monkeypatch.setenv("BRIDGE_AUTH_TOKEN", "test-token")
    team = await Team.of(await start_bridge(approvals=PUSH_IS_P3), {"ann": "approver"})
    look = "say(repr([k for k, v in os.environ.items() if 'BRIDGE' in k or v == 'test-token']))"
    assert (await team.owner.socket.turn(script(look)))["output"] == "[]"

    turn, asked = await team.ann.run("git push")
    token = (await team.ann.socket.call("token.create"))["token"]
    again = Person(await team.bridge.connect(token), token)
    voted = await team.ann.allow(asked)
    assert await again.allow(asked) == voted
    for claim in ("by", "user", "approver", "onBehalfOf"):
        assert await refusal(again.allow(asked, **{claim: "owner"})) == "INVALID_PARAMS"
    assert await refusal(again.transfer(asked, toUser="owner")) == "TRANSFER_NOT_ALLOWED"
    await team.owner.delegate(toUser="ann")
    assert await again.allow(asked) == voted
    assert (voted["status"], steps(voted)[1:]) == ("pending", [("VOTED", "ann")])
    await team.owner.deny(asked)
    assert (await turn)["output"] == "o3"


async def test_too_few_people_is_said_for_as_long_as_it_is_true(bridge):
    team = await Team.of(bridge, {})
    await team.owner.subscribe()
    gate = await team.owner.gate("P3")
    assert "too few people" in gate["warning"]
    await team.owner.updates(1)
    await team.add("ann", "approver")
    assert "warning" not in (await team.owner.updates(2))[-1]
    await team.update("ann", role="member")
    assert "too few people" in (await team.owner.get(gate))["warning"]


async def test_whoever_is_disabled_or_demoted_loses_what_they_held(team):
    runners, members, two = await team.ci.gate(), await team.mia.gate(), await team.ci.gate("P3")
    await team.abe.transfer(runners, toUser="ann")
    await team.mia.transfer(members, toUser="ann")
    await team.ann.allow(two)
    await team.ann.delegate(toUser="max")
    await team.ann.gate(title="her own")
    await team.update("ann", disabled=True)

    assert (await team.ci.get(runners))["deciders"] == ["abe", "owner"]
    back = await team.mia.get(members)
    assert (back["assignee"], steps(back)[-1]) == ("mia", ("TRANSFERRED", "bridge"))
    voted = await team.abe.allow(two)
    assert (voted["status"], voted["votes"]) == ("pending", ["abe"])

    await team.update("ann", disabled=False)
    ann = Person(await team.bridge.connect(team.ann.token), None)
    assert await ann.titles(status="cancelled") == ["her own"]
    assert (await ann.delegations())["delegations"] == []

    await team.update("mia", role="runner")
    assert (await team.abe.allow(members))["status"] == "allowed"


async def test_a_gate_is_consumed_once_by_its_requester_and_outlives_a_restart(team):
    gate = await team.ci.gate(detail={"version": 2})
    assert (gate["kind"], gate["sessionId"], gate["detail"]) == ("external", None, {"version": 2})
    assert await refusal(team.ci.consume(gate)) == "CONFLICT"
    await team.bridge.restart()
    ci, ann = [Person(await team.bridge.connect(p.token), None) for p in (team.ci, team.ann)]
    await ann.allow(gate)
    assert await refusal(ann.consume(gate)) == "FORBIDDEN"
    assert steps(await ci.consume(gate))[-1] == ("CONSUMED", "ci")
    assert await refusal(ci.consume(gate)) == "CONFLICT"


async def test_gates_are_bounded_and_a_rule_can_only_raise_their_level(start_bridge, clock):
    rules = [{"kind": "external", "user": "ci", "action": "P3"}, {"action": "allow"}]
    rules += [{"kind": "external", "action": "P2"}]
    bridge = await start_bridge(approvals={"rules": rules, "max_gates": 1, "gate_timeout": 50})
    team = await Team.of(bridge, {"ci": "runner"})
    assert [(await team.ci.gate())["level"], (await team.owner.gate("P3"))["level"]] == ["P3"] * 2
    assert await refusal(team.ci.gate()) == "LIMIT_EXCEEDED"
    clock.advance(51)
    await eventually(lambda: team.ci.titles(status="expired"))
    assert (await team.ci.gate(timeoutSeconds=0))["status"] == "expired"


async def test_a_batch_has_an_outcome_for_each(team):
    one, two, three = [await team.mia.gate(level) for level in ("P2", "P3", "P2")]
    await team.mia.deny(three)
    ids = [one["approvalId"], two["approvalId"], three["approvalId"], "apr-none"]

    def outcomes(reply):
        assert [each["approvalId"] for each in reply["results"]] == ids
        return [
            r["approval"]["status"] if r["ok"] else r["error"]["code"] for r in reply["results"]
        ]

    moved = await team.mia.transfer(approvalIds=ids, toUser="ann")
    assert outcomes(moved) == ["pending", "TRANSFER_NOT_ALLOWED", "CONFLICT", "NOT_FOUND"]
    decided = await team.ann.decide(approvalIds=ids, decision="allow")
    assert outcomes(decided) == ["allowed", "pending", "NOT_FOUND", "NOT_FOUND"]
    for wrong in ({"decision": "allow"}, {"approvalIds": ids}, {"approvalIds": []}):
        assert await refusal(team.ann.decide(**wrong)) == "INVALID_PARAMS"
    assert await refusal(team.ann.allow(one, approvalIds=ids)) == "INVALID_PARAMS"


async def test_an_admin_withdraws_a_request_without_reading_it_and_the_agent_is_refused(team):
    turn = team.mia.socket.begin_turn(script("assert ask('touch secret') == 'o3'"))
    asked = await team.mia.socket.pending_approval()
    await team.mia.delegate(toUser="ann")
    assert await refusal(team.ann.cancel(asked)) == "FORBIDDEN"
    cancelled = await team.owner.cancel(asked)
    assert (cancelled["status"], "secret" in str(cancelled)) == ("cancelled", False)
    assert await refusal(team.owner.get(asked)) == "NOT_FOUND"
    result = await turn
    assert (result["status"], result["approvalsDenied"]) == ("completed", 1)
    assert result["output"] == "Not done (approval cancelled): touch secret"


async def test_two_votes_on_a_choice_must_be_for_the_same_one(team):
    options = [{"optionId": name, "name": name, "kind": "allow_once"} for name in ("a", "b")]
    turn = team.mia.socket.begin_turn(script(f"say(ask('git push', {options}))"))
    asked = await team.mia.socket.pending_approval()
    assert await refusal(team.mia.allow(asked)) == "INVALID_PARAMS"
    await team.mia.allow(asked, answer="b")
    assert await refusal(team.ann.allow(asked, answer="a")) == "CONFLICT"
    await team.ann.allow(asked, answer="b")
    assert (await turn)["output"] == "b"
    assert await refusal(team.mia.consume(asked)) == "CONFLICT"


async def test_the_inbox_follows_what_one_may_decide(team, clock):
    await team.max.subscribe()
    await team.mia.gate(title="secret")
    await team.mia.delegate(toUser="max", until=moment(clock.now() + 20).isoformat())
    assert (await team.max.updates(1))[0]["deciders"] == ["max", "mia"]
    clock.advance(21)
    gone = (await team.max.updates(2))[1]
    assert (gone["deciders"], "secret" in str(gone)) == (["mia"], False)

    await team.mia.socket.decide("deny")
    await team.mia.transfer(await team.mia.gate(title="moved"), toUser="max")
    assert [each["title"] for each in (await team.max.updates(3))[2:]] == ["moved"]


async def test_history_outlives_its_session_and_exports_in_pages(team):
    turn, asked = await team.mia.run("touch secret")
    await team.mia.allow(asked, comment="a secret remark")
    await turn
    await team.mia.socket.call("session.delete", sessionId="s")
    await team.mia.gate(title="secret gate")

    first = await team.mia.export(limit=1)
    assert [(r["event"], r["command"], r["comment"]) for r in first["records"]] == [
        ("STAGED", "touch secret", None),
        ("ALLOWED", "touch secret", "a secret remark"),
    ]
    rest = await team.mia.export(cursor=first["cursor"])
    assert ([r["title"] for r in rest["records"]], rest["cursor"]) == (["secret gate"], None)

    assert (await team.owner.export())["records"] == []
    assert await refusal(team.ann.export(allUsers=True)) == "FORBIDDEN"
    audit = (await team.owner.export(allUsers=True))["records"]
    assert ([r["by"] for r in audit], "secret" in str(audit)) == (["mia"] * 3, False)


async def test_retention_removes_only_what_is_settled(start_bridge, clock):
    team = await Team.of(await start_bridge(retention={"approvals": 100}), {})
    await team.owner.gate(title="waiting")
    await team.owner.deny(await team.owner.gate(title="old"))
    clock.jump(101)
    await team.owner.deny(await team.owner.gate(title="new"))

    async def swept():
        return await team.owner.titles(status="all") == ["waiting", "new"]

    await eventually(swept)


async def test_explain_says_what_a_real_request_gets(team):
    explained = await team.ci.explain(command="sudo git push")
    turn, asked = await team.ci.run("sudo git push")
    for key in ("level", "rule", "reason", "deciders"):
        assert explained[key] == asked[key]
    assert await team.owner.explain(command="sudo git push", user="ci") == explained
    assert (await team.ci.explain(command="ls", permission="full"))["outcome"] == "ask"
    assert (await team.mia.explain(command="ls", permission="full"))["outcome"] == "allow"
    assert await refusal(team.mia.explain(command="ls", user="ci")) == "FORBIDDEN"
    assert await refusal(team.mia.explain(command="ls", provider="codx")) == "INVALID_PARAMS"
    await team.ci.cancel(asked)
    await turn


async def test_a_deny_rule_refuses_at_once_and_says_which_rule(start_bridge):
    rule = {"command": "rm -rf *", "provider": "scripted", "action": "deny"}
    owner = (await Team.of(await start_bridge(approvals={"rules": [rule]}), {})).owner
    turn = await owner.socket.turn(script("say(ask('ls; rm -rf x'))"), permission="full")
    assert (turn["output"], turn["approvalsDenied"]) == ("o3", 1)
    (denied,) = (await owner.list(status="denied"))["approvals"]
    assert (denied["rule"], steps(denied)[-1]) == ("approvals.rules[0]", ("DENIED", "bridge"))


async def test_the_context_names_the_branch_of_a_checkout_or_a_worktree(bridge):
    owner = (await Team.of(bridge, {})).owner
    for command in (
        "init -q -b trunk repo",
        "-C repo -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first",
        "-C repo worktree add -q -b side ../tree",
    ):
        subprocess.run(["git", *command.split()], cwd=bridge.work, env=bridge.environ, check=True)
    for name in ("repo/inner", "linked", "pointing"):
        (bridge.work / name).mkdir()
    (bridge.work / "linked/.git").symlink_to(bridge.work / "repo/.git")
    (bridge.work / "pointing/.git").write_text((bridge.work / "tree/.git").read_text())
    branches = {"repo/inner": "trunk", "tree": "side", "linked": None, "pointing": None}
    for name, branch in branches.items():
        turn, asked = await owner.run(session=name, workingDirectory=str(bridge.work / name))
        assert asked["context"].get("branch") == branch
        await owner.deny(asked)
        await turn
