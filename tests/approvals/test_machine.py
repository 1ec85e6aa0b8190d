"""Random histories against a real bridge, checked against a model that shares no code with it."""

import asyncio
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import uvloop
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from contract.wire import moment
from tests.approvals.team import PUSH_IS_P3, ROLES, Team
from tests.support.clock import ManualClock
from tests.support.harness import LocalBridge
from tests.support.rpc import RpcError
from tests.support.scripted_agent import script

# Limits fall half-way between two ticks, so the real time that passes does not matter.
TICK = 1000
APPROVAL_TICKS, DELEGATION_TICKS = 2.5, 1.5
MAX_RESTARTS = 2
FINAL = {"ALLOWED", "DENIED", "EXPIRED", "CANCELLED"}

names = st.sampled_from(sorted(ROLES))
roles = st.sampled_from([None, "runner", "member", "approver", "admin"])
levels = st.sampled_from(["P2", "P2", "P3"])
# Which approval, and who acts on it: mostly someone who may, since most people may not.
picks = st.integers(0, 1000)
actors = st.one_of(st.sampled_from([*ROLES, "owner"]), picks)


@dataclass
class Expected:
    id: str
    requester: str
    level: str
    assignee: str | None
    deadline: float
    is_gate: bool
    status: str = "pending"
    voter: str | None = None
    history: list = field(default_factory=list)

    def end(self, event, by="bridge"):
        self.status = event.lower()
        self.history.append((event, by))


class Approvals(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = tempfile.TemporaryDirectory()
        self.runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self.clock = ManualClock()
        config = {"approvals": PUSH_IS_P3 | {"timeout": APPROVAL_TICKS * TICK}}
        self.bridge = LocalBridge(Path(self.root.name), config, self.clock)
        self.runner.run(self.bridge.__aenter__())
        self.team = self.runner.run(Team.of(self.bridge))
        self.roles = ROLES | {"owner": "admin"}
        self.disabled = set()
        self.delegations = {}
        self.approvals = []
        self.now = self.restarts = 0

    def teardown(self):
        with self.root, self.runner:
            self.runner.run(self.bridge.__aexit__())

    def call(self, name, method, /, **params):
        """None if it is refused."""
        if name in self.disabled:
            return None
        try:
            return self.runner.run(getattr(self.team, name).socket.call(method, **params))
        except RpcError as error:
            assert error.number != -32603
            return None

    def reconnect(self, *everyone):
        for name in set(everyone) - self.disabled:
            person = getattr(self.team, name)
            person.socket = self.runner.run(self.bridge.connect(person.token))

    def fit(self, name):
        return name not in self.disabled and self.roles[name] != "runner"

    def may_decide(self, name, approval):
        approver = self.roles[name] in ("approver", "admin")
        if not self.fit(name):
            return False
        if approval.level == "P3":
            return approver or name == approval.requester
        if approval.assignee is None:
            return approver
        until = self.delegations.get((approval.assignee, name), -1)
        return name == approval.assignee or self.now < until

    def pending(self):
        return [each for each in self.approvals if each.status == "pending"]

    def choose(self, pick, actor=None):
        among = self.approvals if pick % 4 == 3 else self.pending() or self.approvals
        approval = among[pick % len(among)]
        if isinstance(actor, int):
            entitled = [name for name in self.roles if self.may_decide(name, approval)] or ["owner"]
            actor = entitled[actor % len(entitled)]
        return approval, actor

    def expect(self, made, name, level, *, is_gate):
        assignee = name if level == "P2" and self.fit(name) else None
        deadline = self.now + APPROVAL_TICKS
        self.approvals.append(
            Expected(made["approvalId"], name, level, assignee, deadline, is_gate)
        )
        self.approvals[-1].history.append(("STAGED", name))

    @initialize()
    def begin(self):
        for name, level in [("ci", "P2"), ("mia", "P2"), ("mia", "P3")]:
            self.stage(name, level)
        self.delegate("mia", "max", ends=True)
        self.delegate("max", "ann", ends=False)

    @rule(name=names, level=levels)
    def stage(self, name, level):
        if name not in self.disabled:
            made = self.call(name, "approval.stage", title="Deploy", level=level)
            self.expect(made, name, level, is_gate=True)

    @rule(name=names, level=levels)
    def agent_asks(self, name, level):
        if name not in self.disabled:
            session = {"sessionId": f"s{len(self.approvals)}"}
            prompt = script("ask('git push')" if level == "P3" else "ask()")
            params = {"taskPrompt": prompt, "provider": "scripted", "wait": False}
            assert self.call(name, "session.start", **session, **params)
            asked = self.runner.run(getattr(self.team, name).socket.pending_approval(**session))
            self.expect(asked, name, level, is_gate=False)

    @rule(pick=picks, actor=actors)
    def allow(self, pick, actor):
        self.decide(pick, actor, "allow")

    @rule(pick=picks, actor=actors, decision=st.sampled_from(["allow", "deny"]))
    def decide(self, pick, actor, decision):
        self.decide_on(*self.choose(pick, actor), decision)

    def decide_on(self, approval, name, decision):
        reply = self.call(name, "approval.decide", approvalId=approval.id, decision=decision)
        event = {"allow": "ALLOWED", "deny": "DENIED"}[decision]
        if approval.status != "pending":
            assert reply is None or approval.status == event.lower()
            return
        assert (reply is not None) == self.may_decide(name, approval)
        if reply is None or (decision == "allow" and approval.voter == name):
            return
        if decision == "allow" and approval.level == "P3" and approval.voter is None:
            approval.voter = name
            approval.history.append(("VOTED", name))
            self.decide_on(approval, name, "allow")
        else:
            approval.end(event, name)

    @rule(pick=picks, actor=actors, to=names)
    def transfer(self, pick, actor, to):
        approval, name = self.choose(pick, actor)
        reply = self.call(name, "approval.transfer", approvalId=approval.id, toUser=to)
        movable = (approval.status, approval.level) == ("pending", "P2") and to != approval.assignee
        assert (reply is not None) == (movable and self.may_decide(name, approval) and self.fit(to))
        if reply:
            approval.assignee = to
            approval.history.append(("TRANSFERRED", name))
            self.outsiders_try(approval)

    def outsiders_try(self, approval):
        """Chance alone seldom picks those who can still see it and can no longer decide it."""
        for name in self.roles:
            if not self.may_decide(name, approval):
                self.decide_on(approval, name, "allow")

    @rule(name=names, to=names, ends=st.booleans())
    def delegate(self, name, to, ends):
        until = moment(self.clock.now() + DELEGATION_TICKS * TICK).isoformat() if ends else None
        reply = self.call(name, "approval.delegate", toUser=to, until=until)
        assert (reply is not None) == (name != to and self.fit(name) and self.fit(to))
        if reply:
            self.delegations[name, to] = self.now + DELEGATION_TICKS if ends else float("inf")

    @precondition(lambda self: self.delegations)
    @rule(pick=picks)
    def revoke(self, pick):
        name, to = sorted(self.delegations)[pick % len(self.delegations)]
        standing = self.now < self.delegations.pop((name, to))
        assert self.call(name, "approval.revoke", toUser=to) == {"revoked": standing}
        for approval in self.pending():
            if approval.assignee == name:
                self.outsiders_try(approval)

    @rule(pick=picks, other=st.none() | names | st.just("owner"))
    def cancel(self, pick, other):
        approval, _ = self.choose(pick)
        name = other or approval.requester
        reply = self.call(name, "approval.cancel", approvalId=approval.id)
        may = name not in self.disabled and (
            name == approval.requester or self.roles[name] == "admin"
        )
        assert (reply is not None) == (may and approval.status in ("pending", "cancelled"))
        if reply and approval.status == "pending":
            approval.end("CANCELLED", name)

    @rule(pick=picks, other=st.none() | names)
    def consume(self, pick, other):
        allowed = [each for each in self.approvals if each.status == "allowed"]
        among = allowed if allowed and pick % 4 != 3 else self.approvals
        approval = among[pick % len(among)]
        name = other or approval.requester
        reply = self.call(name, "approval.consume", approvalId=approval.id)
        unused = approval.is_gate and approval.history[-1][0] == "ALLOWED"
        assert (reply is not None) == (unused and name in {approval.requester} - self.disabled)
        if reply:
            approval.history.append(("CONSUMED", name))
            assert self.call(name, "approval.consume", approvalId=approval.id) is None

    @rule(name=names, role=roles)
    def change_user(self, name, role):
        """With no role, disable them."""
        self.roles[name] = role or self.roles[name]
        changes = {"role": self.roles[name], "disabled": role is None}
        assert self.call("owner", "user.update", name=name, **changes)
        (self.disabled.discard if role else self.disabled.add)(name)
        self.reconnect(name)
        if not self.fit(name):
            self.delegations = {k: v for k, v in self.delegations.items() if name not in k}
        for approval in self.pending():
            if role is None and approval.requester == name:
                approval.end("CANCELLED")
            elif approval.assignee == name and not self.fit(name):
                approval.assignee = approval.requester if self.fit(approval.requester) else None
                approval.history.append(("TRANSFERRED", "bridge"))
            elif approval.voter == name and not self.may_decide(name, approval):
                approval.voter = None
                approval.history.append(("VOTE_LAPSED", "bridge"))

    @rule(pick=picks, role=roles)
    def change_a_voter_or_an_assignee(self, pick, role):
        approval, _ = self.choose(pick)
        if (name := approval.voter or approval.assignee) not in (None, "owner"):
            self.change_user(name, role)

    @rule()
    def time_passes(self):
        async def advance():
            self.clock.advance(TICK)

        self.runner.run(advance())
        self.now += 1
        for approval in self.pending():
            if approval.deadline < self.now:
                assert self.call(approval.requester, "approval.wait", approvalId=approval.id)
                approval.end("EXPIRED")

    # Hypothesis likes to repeat a rule, and this is by far the slowest.
    @precondition(lambda self: self.restarts < MAX_RESTARTS)
    @rule()
    def restart(self):
        self.restarts += 1
        self.runner.run(self.bridge.restart())
        self.reconnect(*self.roles)
        for approval in self.pending():
            if not approval.is_gate:
                approval.end("CANCELLED")

    @invariant()
    def histories_are_the_models_and_are_sound(self):
        records = self.call("owner", "approval.export", allUsers=True, limit=1000)["records"]
        for approval in self.approvals:
            own = [record for record in records if record["approvalId"] == approval.id]
            assert [(record["event"], record["by"]) for record in own] == approval.history
            assert own[-1]["status"] == approval.status
            events = [record["event"] for record in own]
            assert sum(event in FINAL for event in events) == (approval.status != "pending")
            assert events.count("CONSUMED") <= (approval.status == "allowed")
            if (approval.level, approval.status) == ("P3", "allowed"):
                vote, allow = own[events.index("ALLOWED") - 1], own[events.index("ALLOWED")]
                assert vote["event"] == "VOTED"
                assert vote["by"] != allow["by"]

    @invariant()
    def each_inbox_holds_what_its_user_asked_for_or_may_decide(self):
        for name in self.roles.keys() - self.disabled:
            listed = [each["approvalId"] for each in self.call(name, "approval.list")["approvals"]]
            mine = [a.id for a in self.pending() if a.requester == name or self.may_decide(name, a)]
            assert listed == mine


@pytest.mark.timeout(900)
@pytest.mark.parametrize("examples", [4, pytest.param(30, marks=pytest.mark.real)])
def test_no_history_breaks_the_rules(examples):
    chosen = settings(
        max_examples=examples, stateful_step_count=40, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(Approvals, settings=chosen)
