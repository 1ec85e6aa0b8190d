"""The `approval.*` methods."""

from bridge.routes.route import Request, Route, direct
from contract import methods as m
from contract.methods import NoParams
from contract.sessions import Subscribed
from orchestrator.core import Orchestrator


def routes(core: Orchestrator) -> list[Route]:
    approvals = core.approvals
    return [
        direct(m.APPROVAL_LIST, approvals.list),
        direct(m.APPROVAL_GET, approvals.get),
        direct(m.APPROVAL_WAIT, approvals.wait),
        direct(m.APPROVAL_DECIDE, approvals.decide),
        direct(m.APPROVAL_TRANSFER, approvals.transfer),
        direct(m.APPROVAL_CANCEL, approvals.cancel),
        direct(m.APPROVAL_STAGE, approvals.stage),
        direct(m.APPROVAL_CONSUME, approvals.consume),
        direct(m.APPROVAL_DELEGATE, approvals.delegate),
        direct(m.APPROVAL_REVOKE, approvals.revoke),
        direct(m.APPROVAL_DELEGATIONS, approvals.delegations),
        direct(m.APPROVAL_EXPLAIN, approvals.explain),
        direct(m.APPROVAL_EXPORT, approvals.export),
        Route(m.APPROVAL_SUBSCRIBE, _subscribe),
    ]


async def _subscribe(request: Request, params: NoParams) -> Subscribed:
    request.streams.subscribe_inbox(payload=request.payload)
    return Subscribed(True)
