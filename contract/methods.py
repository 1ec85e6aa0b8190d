"""Every method with its params and result. Dispatch, `rpc.discover` and the client read this."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from contract import approvals, sessions
from contract.approvals import Approval
from contract.capabilities import Capabilities
from contract.events import Event
from contract.sessions import EventPage, Session, SessionRef, Subscribed
from contract.turns import MessageParams, Turn, TurnParams
from contract.wire import Json, Params

P = TypeVar("P", bound=Params)
R = TypeVar("R")


@dataclass(frozen=True)
class Method(Generic[P, R]):
    name: str
    params: type[P]
    result: type[R]
    summary: str


class NoParams(Params):
    pass


CAPABILITIES = Method(
    "acp.capabilities", NoParams, Capabilities, "The providers, their health and the limits."
)
DISCOVER = Method("rpc.discover", NoParams, Json, "This document.")

SESSION_START = Method(
    "session.start", TurnParams, Turn, "Run a turn, in a new session unless the id names one."
)
SESSION_MESSAGE = Method(
    "session.message", MessageParams, Turn, "Run a turn in the named session, made if need be."
)
SESSION_WAIT = Method(
    "session.wait", sessions.WaitParams, Turn, "A turn, once final or as it stands at the timeout."
)
SESSION_GET = Method("session.get", SessionRef, Session, "A session and what it waits on.")
SESSION_LIST = Method(
    "session.list", sessions.ListParams, sessions.SessionPage, "Sessions, last used first."
)
SESSION_LOGS = Method(
    "session.logs", SessionRef, sessions.AgentLogs, "The end of the agent's stderr."
)
SESSION_DIFF = Method(
    "session.diff", SessionRef, sessions.Diff, "All that the session has changed, for `git apply`."
)
SESSION_EVENTS = Method(
    "session.events", sessions.EventsParams, EventPage[Event], "A page of the session's log."
)
SESSION_EVENT = Method(
    "session.event", sessions.EventParams, Json, "One event, whole even if it was truncated."
)
SESSION_SUBSCRIBE = Method(
    "session.subscribe", sessions.SubscribeParams, Subscribed, "Stream the log from an offset."
)
SESSION_UNSUBSCRIBE = Method("session.unsubscribe", SessionRef, Subscribed, "Stop that stream.")
SESSION_CONFIGURE = Method(
    "session.configure", sessions.ConfigureParams, Session, "Change the model, mode or permission."
)
SESSION_CANCEL = Method(
    "session.cancel", sessions.CancelParams, sessions.Cancelled, "Stop a running or queued turn."
)
SESSION_CLOSE = Method(
    "session.close", SessionRef, sessions.Closed, "Stop the agent and keep the history."
)
SESSION_DELETE = Method(
    "session.delete", sessions.DeleteParams, sessions.Deleted, "Erase the session and free its id."
)

APPROVAL_LIST = Method(
    "approval.list",
    approvals.ApprovalListParams,
    approvals.ApprovalPage,
    "Approvals that the caller asked for or may decide, oldest first.",
)
APPROVAL_GET = Method("approval.get", approvals.ApprovalRef, Approval, "One approval, whole.")
APPROVAL_WAIT = Method(
    "approval.wait",
    approvals.ApprovalWaitParams,
    Approval,
    "An approval, once settled or as it stands at the timeout.",
)
APPROVAL_DECIDE = Method(
    "approval.decide",
    approvals.DecideParams,
    Approval,
    "Allow or deny. With `approvalIds`, the result is `{results}`, an outcome for each.",
)
APPROVAL_TRANSFER = Method(
    "approval.transfer",
    approvals.TransferParams,
    Approval,
    "Hand a pending P2 to someone else. With `approvalIds`, the result is `{results}`.",
)
# The same two methods, with the result that `approvalIds` gives.
APPROVAL_DECIDE_MANY = Method(
    APPROVAL_DECIDE.name, approvals.DecideParams, approvals.Outcomes, APPROVAL_DECIDE.summary
)
APPROVAL_TRANSFER_MANY = Method(
    APPROVAL_TRANSFER.name, approvals.TransferParams, approvals.Outcomes, APPROVAL_TRANSFER.summary
)
APPROVAL_CANCEL = Method(
    "approval.cancel", approvals.ApprovalCancelParams, Approval, "Withdraw a pending approval."
)
APPROVAL_STAGE = Method(
    "approval.stage", approvals.StageParams, Approval, "Open a gate for a script's own step."
)
APPROVAL_CONSUME = Method(
    "approval.consume", approvals.ApprovalRef, Approval, "Use an allowed gate. It works once."
)
APPROVAL_DELEGATE = Method(
    "approval.delegate",
    approvals.DelegateParams,
    approvals.Delegation,
    "Let someone else decide the caller's P2 approvals too.",
)
APPROVAL_REVOKE = Method(
    "approval.revoke", approvals.RevokeParams, approvals.DelegationRevoked, "End a delegation."
)
APPROVAL_DELEGATIONS = Method(
    "approval.delegations",
    NoParams,
    approvals.Delegations,
    "The standing delegations from and to the caller.",
)
APPROVAL_EXPLAIN = Method(
    "approval.explain",
    approvals.ExplainParams,
    approvals.Explanation,
    "What policy would do with a request. Nothing is run or recorded.",
)
APPROVAL_EXPORT = Method(
    "approval.export",
    approvals.ExportParams,
    approvals.HistoryPage,
    "The histories of a page of approvals, as flat records.",
)
APPROVAL_SUBSCRIBE = Method(
    "approval.subscribe", NoParams, Subscribed, "Stream the caller's inbox as `approval.update`."
)
