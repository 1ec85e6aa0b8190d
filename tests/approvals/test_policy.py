from hypothesis import given
from hypothesis import strategies as st

from contract.approvals import Action, Step, ToolKind
from contract.policy import ApprovalSettings
from contract.turns import PERMISSIONS_TIGHTEST_FIRST
from orchestrator.approvals.policy import judge, time_limit
from orchestrator.approvals.reach import Reach

actions = st.builds(
    Action,
    kind=st.sampled_from(["tool", "plan", "question"]),
    title=st.just("title"),
    tool_kind=st.none() | st.from_type(ToolKind),
    command=st.none() | st.just("cat x"),
    diff=st.none() | st.just("+x"),
    paths=st.sampled_from([[], ["x"]]),
)
reaches = st.builds(Reach, st.booleans(), st.booleans())


@given(actions, reaches)
def test_a_looser_permission_never_allows_less(action, reach):
    order = [Step.DENIED, None, Step.ALLOWED]
    ranks = [order.index(judge(action, reach, each).step) for each in PERMISSIONS_TIGHTEST_FIRST]
    assert ranks == sorted(ranks)


@given(actions, reaches, st.sampled_from(PERMISSIONS_TIGHTEST_FIRST))
def test_no_command_runs_and_no_question_is_answered_unasked(action, reach, permission):
    if judge(action, reach, permission).step is Step.ALLOWED:
        assert action.kind != "question"
        assert permission == "full" or not action.command


def test_an_approval_expires_before_its_agent_would_give_up():
    assert time_limit("tool", ApprovalSettings(), None) == (3600, "deny")
    assert time_limit("tool", ApprovalSettings(), 60)[0] < 60
    assert time_limit("tool", ApprovalSettings(timeout=5), 60)[0] == 5
