"""Checking an agent's work with the caller's own command."""

from dataclasses import replace as change

from msgspec.structs import replace

from compat.provider import Listener, Outcome, SessionSpec, Verdict
from compat.sandbox.confinement import Confinement
from contract.approvals import Action
from contract.events import ToolEvent
from contract.turns import Failure

QUOTED_CHARS = 2000


async def verify(
    confinement: Confinement, spec: SessionSpec, listener: Listener, command: str, outcome: Outcome
) -> Outcome:
    """The outcome, failed unless `command` was allowed and succeeded.

    It is asked for like any command, because the agent may have rewritten what it runs.
    """
    call = ToolEvent("verify", f"Verify: {command}", "execute", "pending", command=command)
    listener.event(replace(call))
    action = Action(
        kind="tool", title=call.title, tool_kind="execute", tool_call_id="verify", command=command
    )
    if (await listener.ask(action)).verdict is not Verdict.ALLOW:
        listener.event(replace(call, status="failed"))
        problem = "The verify command was not allowed to run, so nothing was verified."
        return change(outcome, failure=Failure.VERIFY_FAILED, error=problem)
    listener.event(replace(call, status="in_progress"))
    done = await confinement.run(spec, ["sh", "-c", command], max_bytes=0)
    listener.event(
        replace(call, status="failed" if done.exit_code else "completed", output=done.tail)
    )
    if done.exit_code == 0:
        return outcome
    problem = f"The verify command exited with {done.exit_code}.\n{done.tail[-QUOTED_CHARS:]}"
    return change(outcome, failure=Failure.VERIFY_FAILED, error=problem.strip())
