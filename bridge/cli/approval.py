"""`acp-bridge approval`."""

import asyncio
import os
import sys
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from cyclopts import App, Parameter

from bridge.cli import approval_text as text
from bridge.cli.exits import Exit, UsageError
from bridge.cli.options import JsonFlag, Target, checked, text_argument
from bridge.cli.output import STDOUT, note, print_json, write
from bridge.client import Client
from contract import approvals as wire
from contract import methods as m
from contract.approvals import Approval, ApprovalRef, ApprovalStatus, Outcomes, StatusFilter
from contract.permissions import Permission

app = App(name="approval", help="See and decide what waits for a person.")

_EXITS = {
    ApprovalStatus.ALLOWED: Exit.OK,
    ApprovalStatus.DENIED: Exit.REFUSED,
    ApprovalStatus.EXPIRED: Exit.REFUSED,
    ApprovalStatus.CANCELLED: Exit.CANCELLED,
    ApprovalStatus.PENDING: Exit.FAILED,
}
Comment = Annotated[str | None, Parameter(help="A remark for the approval's history.")]
Switch = Annotated[bool, Parameter(show_default=False)]


@app.command(name="list")
def list_approvals(
    *,
    status: StatusFilter = "pending",
    session: str | None = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """List what you asked for or may decide, oldest first."""
    params = checked(wire.ApprovalListParams(status, session))
    found = asyncio.run(_list(target or Target(), params))
    (print_json if json else text.print_approvals)(found)


@app.command
def show(approval_id: str, /, *, json: JsonFlag = False, target: Target | None = None) -> None:
    """Show one approval whole: its context, its history and what it would do."""
    approval = (target or Target()).ask(m.APPROVAL_GET, checked(ApprovalRef(approval_id)))
    (print_json if json else text.print_approval)(approval)


@app.command
def allow(
    *approval_ids: str,
    answer: str | None = None,
    comment: Comment = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Allow one approval or several. On a P3, this is your vote.

    Args:
        answer: For a question: your answer, or the id of a choice.
    """
    params = wire.DecideParams(None, "allow", _ids(approval_ids), comment, answer)
    _report((target or Target()).ask(m.APPROVAL_DECIDE_MANY, checked(params)), json)


@app.command
def deny(
    *approval_ids: str,
    comment: Comment = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Deny one approval or several."""
    params = wire.DecideParams(None, "deny", _ids(approval_ids), comment)
    _report((target or Target()).ask(m.APPROVAL_DECIDE_MANY, checked(params)), json)


@app.command
def transfer(
    *approval_ids: str,
    to: str,
    comment: Comment = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Hand P2 approvals to someone else. You can then no longer decide them."""
    params = wire.TransferParams(to, None, _ids(approval_ids), comment)
    _report((target or Target()).ask(m.APPROVAL_TRANSFER_MANY, checked(params)), json)


@app.command
def cancel(
    approval_id: str,
    /,
    *,
    comment: Comment = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Withdraw an approval that you asked for. An admin may withdraw anyone's."""
    params = checked(wire.ApprovalCancelParams(approval_id, comment))
    _print((target or Target()).ask(m.APPROVAL_CANCEL, params), json)


@app.command
def delegate(
    user: str, /, *, until: str | None = None, json: JsonFlag = False, target: Target | None = None
) -> None:
    """Let someone else decide your P2 approvals too.

    Args:
        until: When it ends, such as 2030-01-31T18:00:00Z. Default: when you revoke it.
    """
    try:
        end = msgspec.convert(until, datetime) if until is not None else None
    except msgspec.ValidationError:
        raise UsageError("--until takes a time such as 2030-01-31T18:00:00Z.") from None
    made = (target or Target()).ask(m.APPROVAL_DELEGATE, checked(wire.DelegateParams(user, end)))
    if json:
        print_json(made)
    else:
        text.print_delegations([made])


@app.command
def revoke(
    user: str | None = None, /, *, json: JsonFlag = False, target: Target | None = None
) -> None:
    """End your delegation to a user or, with none named, all of yours."""
    result = (target or Target()).ask(m.APPROVAL_REVOKE, checked(wire.RevokeParams(user)))
    if json:
        print_json(result)
    else:
        note("Revoked." if result.revoked else "There was no such delegation.")


@app.command
def delegations(*, json: JsonFlag = False, target: Target | None = None) -> None:
    """List the standing delegations from and to you."""
    found = (target or Target()).ask(m.APPROVAL_DELEGATIONS, m.NoParams()).delegations
    (print_json if json else text.print_delegations)(found)


@app.command
def stage(
    title: str,
    /,
    *,
    level: Literal["P2", "P3"] = "P2",
    detail: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    timeout: float | None = None,
    wait: Switch = False,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Open a gate for a step of your own script, and print its id.

    Args:
        detail: What people need in order to judge, or `-` to read it from stdin.
        timeout: Seconds until it expires, if sooner than the bridge's own limit.
        wait: Wait for the decision and consume it. Exit 0 only if the step may run.
    """
    target = target or Target()
    params = wire.StageParams(title, level, detail and text_argument(detail), timeout)
    approval = target.ask(m.APPROVAL_STAGE, checked(params))
    if not json:
        write(STDOUT, f"{approval.approval_id}\n")
    note(text.standing(approval))
    if wait:
        approval = asyncio.run(_pass_gate(target, approval))
        note(text.standing(approval))
    if json:
        print_json(approval)
    if wait or approval.status is not ApprovalStatus.PENDING:
        sys.exit(_EXITS[approval.status])


@app.command(name="wait")
def wait_for(
    approval_id: str,
    /,
    *,
    timeout: float | None = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Wait for a decision. Exit 0 allowed, 3 denied or expired, 4 cancelled, 1 still pending.

    Args:
        timeout: Give up waiting after this many seconds. The approval stays pending.
    """
    params = checked(wire.ApprovalWaitParams(approval_id, timeout))

    async def settled() -> Approval:
        async with (target or Target()).client() as client:
            return await _wait(client, params)

    approval = asyncio.run(settled())
    _print(approval, json)
    sys.exit(_EXITS[approval.status])


@app.command
def consume(approval_id: str, /, *, json: JsonFlag = False, target: Target | None = None) -> None:
    """Use a gate of yours that was allowed. It works once."""
    _print((target or Target()).ask(m.APPROVAL_CONSUME, checked(ApprovalRef(approval_id))), json)


@app.command
def explain(
    command: str | None = None,
    /,
    *,
    path: list[str] | None = None,
    kind: wire.ToolKind | Literal["plan", "question", "external"] | None = None,
    provider: str | None = None,
    cwd: str | None = None,
    permission: Permission | None = None,
    user: str | None = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Show what the bridge's policy would do with a request. Nothing is run.

    Args:
        command: A shell command as one argument, or `-` to read it from stdin.
        path: A file that the request names. It may be repeated.
        kind: Default: execute for a command, and edit for paths.
        cwd: The session's working directory. Default: a scratch directory.
        user: Who asks, if not you. For admins.
    """
    target = target or Target()
    params = wire.ExplainParams(
        command=command and text_argument(command),
        paths=path or [],
        kind=kind,
        provider=provider,
        working_directory=os.path.abspath(cwd) if cwd and target.is_local else cwd,  # noqa: PTH100
        permission=permission,
        user=user,
    )
    explanation = target.ask(m.APPROVAL_EXPLAIN, checked(params))
    (print_json if json else text.print_explanation)(explanation)


@app.command
def export(
    *,
    format: Literal["jsonl", "csv"] = "jsonl",
    status: StatusFilter = "all",
    session: str | None = None,
    all_users: Switch = False,
    target: Target | None = None,
) -> None:
    """Write the history of your approvals to stdout, one entry a line.

    Args:
        all_users: For admins: everyone's, without what was asked or said.
    """
    params = checked(wire.ExportParams(status=status, session_id=session, all_users=all_users))

    async def pages() -> None:
        async with (target or Target()).client() as client:
            heading = text.CSV_HEADER if format == "csv" else ""
            lines = text.csv_lines if format == "csv" else text.json_lines
            while True:
                page = await client.call(m.APPROVAL_EXPORT, params, repeatable=True)
                write(STDOUT, ("" if params.cursor else heading) + lines(page.records))
                if page.cursor is None:
                    return
                params.cursor = page.cursor

    asyncio.run(pages())


async def _list(target: Target, params: wire.ApprovalListParams) -> list[Approval]:
    found: list[Approval] = []
    async with target.client() as client:
        while True:
            page = await client.call(m.APPROVAL_LIST, params, repeatable=True)
            found += page.approvals
            if page.cursor is None:
                return found
            params.cursor = page.cursor


async def _wait(client: Client, params: wire.ApprovalWaitParams) -> Approval:
    return await client.call(m.APPROVAL_WAIT, params, repeatable=True)


async def _pass_gate(target: Target, approval: Approval) -> Approval:
    async with target.client() as client:
        approval = await _wait(client, wire.ApprovalWaitParams(approval.approval_id))
        if approval.status is not ApprovalStatus.ALLOWED:
            return approval
        # Not repeated: if the reply is lost, the step must not run.
        return await client.call(m.APPROVAL_CONSUME, ApprovalRef(approval.approval_id))


def _ids(approval_ids: tuple[str, ...]) -> list[str]:
    if not approval_ids:
        raise UsageError("Name at least one approval. `acp-bridge approval list` shows their ids.")
    return list(approval_ids)


def _print(approval: Approval, json: bool) -> None:
    if json:
        print_json(approval)
    else:
        write(STDOUT, f"{text.standing(approval)}\n")


def _report(outcomes: Outcomes, json: bool) -> None:
    if json:
        print_json(outcomes)
    for outcome in outcomes.results:
        if outcome.error:
            note(f"acp-bridge: {outcome.error.message} ({outcome.error.code})")
        elif outcome.approval and not json:
            _print(outcome.approval, json=False)
    if not all(outcome.ok for outcome in outcomes.results):
        sys.exit(Exit.FAILED)
