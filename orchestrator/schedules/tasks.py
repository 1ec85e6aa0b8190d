"""A schedule's task: checking it beforehand, and admitting it as a turn of its owner."""

import msgspec

from contract.accounts import Caller
from contract.errors import BridgeError, Code
from contract.policy import ApprovalTimeouts, KindTimeout
from contract.schedules import Patience, Unattended
from contract.turns import TurnParams
from orchestrator.cluster.fitness import cluster_states
from orchestrator.sessions.admission import Admitted, check_rights
from orchestrator.sessions.node import Node
from orchestrator.sessions.service import Sessions
from orchestrator.store.rows import Execution
from orchestrator.store.schedules import Job
from orchestrator.store.transaction import Tx
from orchestrator.workspaces import resolve_directory


class Tasks:
    def __init__(self, node: Node, sessions: Sessions) -> None:
        self._node = node
        self._sessions = sessions

    def check(self, tx: Tx, caller: Caller, task: TurnParams) -> None:
        """Refuse now what would be refused, or fail, each time that it ran. Writes nothing."""
        settings = self._node.settings
        if task.idempotency_key:
            raise _invalid("idempotencyKey", "would make every occurrence the same turn")
        if task.if_busy != "queue":
            raise _invalid("ifBusy", "does not apply to a schedule: use `overlap`")
        most = settings.schedules.task_bytes
        if len(msgspec.json.encode(task)) > most:
            message = f"`task` may be at most {most} bytes"
            raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="scheduleTaskBytes")
        providers = [state.id for state in cluster_states(self._node, Caller(caller.name, "admin"))]
        if task.named_provider not in (None, *providers):
            raise _invalid("provider", f"must be one of {', '.join(providers)}")
        self._sessions.prepare(caller, task, Execution(source="schedule"))
        check_rights(tx, caller, task.permission)
        if task.working_directory:
            resolve_directory(
                caller,
                task.working_directory,
                settings.workspaces,
                maybe_elsewhere=bool(self._node.membership.peers),
            )

    def admit(self, tx: Tx, owner: Caller, job: Job) -> Admitted:
        """Raises `BridgeError` before anything is written."""
        timeouts = timeouts_for(job.approvals, self._node.settings.approvals)
        execution = Execution(source="schedule", approval_timeouts=timeouts)
        # Left queued, so that it still runs if the bridge dies before an agent has it.
        return self._sessions.prepare(owner, job.task, execution).admit(tx, may_start=False)


def timeouts_for(own: Unattended, server: ApprovalTimeouts) -> ApprovalTimeouts | None:
    """Whatever the schedule says, even in general, beats whatever the server says."""
    if own == Unattended():
        return None

    def kind(mine: Patience, servers: KindTimeout) -> KindTimeout:
        seconds = (mine.timeout, own.timeout, servers.timeout)
        return KindTimeout(
            timeout=next((each for each in seconds if each is not None), None),
            on_timeout=mine.on_timeout or own.on_timeout or servers.on_timeout,
        )

    return ApprovalTimeouts(
        timeout=server.timeout if own.timeout is None else own.timeout,
        on_timeout=own.on_timeout or server.on_timeout,
        plan=kind(own.plan, server.plan),
        question=kind(own.question, server.question),
    )


def _invalid(field: str, problem: str) -> BridgeError:
    return BridgeError(Code.INVALID_PARAMS, f"`task.{field}` {problem}", param=f"task.{field}")
