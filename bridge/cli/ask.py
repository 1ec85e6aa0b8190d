"""Putting an approval to the person at the terminal, or saying how to answer it elsewhere."""

import asyncio
import os
import shlex
from collections.abc import Callable

import msgspec

from bridge.cli.options import Target
from bridge.cli.output import STDOUT, visible
from bridge.cli.terminal import Terminal
from bridge.client import Client
from contract import methods
from contract.approvals import (
    Approval,
    ApprovalRef,
    ApprovalStatus,
    ApprovalWaitParams,
    DecideParams,
)
from contract.errors import BridgeError, Code

YES = ("y", "yes")
NO = ("n", "no")


def describe(approval: Approval) -> list[str]:
    """All that a person needs in order to judge, as lines that are safe to print.

    Whatever an agent wrote stands behind a margin, so it cannot pass for the bridge's own words.
    """
    detail = approval.detail
    if isinstance(detail, dict):
        rest = {name: value for name, value in detail.items() if value != approval.command}
        detail = msgspec.json.format(msgspec.json.encode(rest)).decode() if rest else None
    # What will be done comes last, next to the question.
    sections = {
        "Title": None if approval.title == approval.command else approval.title,
        "Detail": detail,
        "Paths": "\n".join(map(visible, approval.paths)),
        "Diff": approval.diff,
        "Command": approval.command,
    }
    need = "has a question" if approval.kind == "question" else "needs approval"
    lines = [visible(f"The agent {need} in {approval.context.working_directory}")]
    for heading, text in sections.items():
        if text:
            lines.append(f"  {heading}:")
            lines += [f"  | {visible(line.expandtabs(4))}" for line in text.split("\n")]
    for number, choice in enumerate(approval.choices, 1):
        lines.append(visible(f"  {number}. {choice.label}"))
    return lines


def interpret(approval: Approval, typed: str | None) -> DecideParams | None:
    """The decision that a typed line stands for, if any. The end of input denies."""
    word = (typed or "").strip().lower()
    if typed is None or (word in NO and not _is_open_question(approval)):
        return DecideParams(approval.approval_id, "deny")
    if approval.choices:
        ids = {str(number): choice.id for number, choice in enumerate(approval.choices, 1)}
        return (
            DecideParams(approval.approval_id, "allow", answer=ids[word]) if word in ids else None
        )
    if _is_open_question(approval):
        return DecideParams(approval.approval_id, "allow", answer=typed.strip()) if word else None
    return DecideParams(approval.approval_id, "allow") if word in YES else None


def _is_open_question(approval: Approval) -> bool:
    return approval.kind == "question" and not approval.choices


def _prompt(approval: Approval) -> str:
    if approval.choices:
        return f"Choose 1-{len(approval.choices)}, or n to decline: "
    return "Answer, or Ctrl-D to decline: " if _is_open_question(approval) else "Allow? [y/n] "


class Asker:
    def __init__(self, client: Client, target: Target, note: Callable[[str], None]) -> None:
        self._client = client
        self._target = target
        self._note = note
        self._seen: set[str] = set()

    async def settle(self, approval_id: str) -> None:
        """Ask until the approval is settled, here or elsewhere. With no terminal, do not wait."""
        if approval_id in self._seen:
            return
        self._seen.add(approval_id)
        # An event's copy may be shortened or out of date.
        reference = ApprovalRef(approval_id)
        approval = await self._client.call(methods.APPROVAL_GET, reference, repeatable=True)
        if approval.status != ApprovalStatus.PENDING:
            return
        if terminal := Terminal.find():
            await self._ask(terminal, approval)
        else:
            self._explain(approval)

    async def _ask(self, terminal: Terminal, approval: Approval) -> None:
        if not os.isatty(STDOUT):
            # The exact answer may have reached this terminal through a pipe, such as to tee.
            terminal.reset()
        self._note("")
        terminal.show(describe(approval))
        typing = asyncio.create_task(self._read_decision(terminal, approval))
        settling = asyncio.create_task(self._wait(approval))
        try:
            await asyncio.wait([typing, settling], return_when=asyncio.FIRST_COMPLETED)
        finally:
            typing.cancel()
            settling.cancel()
            await asyncio.gather(typing, settling, return_exceptions=True)
        if typing.cancelled():
            terminal.show(["", f"No answer is needed now: it is {settling.result().status}."])
        else:
            await self._decide(approval, typing.result())

    async def _read_decision(self, terminal: Terminal, approval: Approval) -> DecideParams:
        while True:
            if decision := interpret(approval, await terminal.read_line(_prompt(approval))):
                return decision

    async def _wait(self, approval: Approval) -> Approval:
        params = ApprovalWaitParams(approval.approval_id)
        while approval.status == ApprovalStatus.PENDING:
            approval = await self._client.call(methods.APPROVAL_WAIT, params, repeatable=True)
        return approval

    async def _decide(self, approval: Approval, decision: DecideParams) -> None:
        try:
            await self._client.call(methods.APPROVAL_DECIDE, decision, repeatable=True)
        except BridgeError as error:
            self._note(f"Your answer was not taken: {error.message}")
            if error.code != Code.CONFLICT:
                self._explain(approval)

    def _explain(self, approval: Approval) -> None:
        for line in describe(approval):
            self._note(line)
        answers: list[str | None] = [choice.id for choice in approval.choices]
        answers = answers or ["YOUR ANSWER" if _is_open_question(approval) else None]
        decisions = [DecideParams(approval.approval_id, "allow", answer=each) for each in answers]
        self._note(f"Waiting until {approval.expires_at:%Y-%m-%d %H:%M:%S} UTC for one of:")
        for decision in [*decisions, DecideParams(approval.approval_id, "deny")]:
            params = msgspec.json.encode(decision).decode()
            words = ["acp-bridge", "call", methods.APPROVAL_DECIDE.name, params]
            self._note(f"  {shlex.join([*words, *self._target.flags()])}")
