"""Approvals as text for a terminal, a pipeline or a spreadsheet. An agent's words stay inert."""

import csv
import io
import json
from collections.abc import Iterable

import msgspec

from bridge.cli.ask import describe
from bridge.cli.output import STDOUT, visible, write
from bridge.cli.tables import cell, print_table
from contract.approvals import (
    Approval,
    ApprovalStatus,
    Delegation,
    Explanation,
    HistoryEntry,
    HistoryRecord,
    Step,
)

LISTED_CHARS = 300
CSV_HEADER = ",".join(HistoryRecord.__struct_encode_fields__) + "\r\n"
# A spreadsheet takes a cell that starts with one of these for a formula, in either width.
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def standing(approval: Approval) -> str:
    """One line on where the approval stands."""
    line = f"{approval.approval_id} is {approval.status}"
    if approval.status is ApprovalStatus.PENDING:
        line += f", with the vote of {approval.votes[0]}" if approval.votes else ""
        line += f": it waits for {_who(approval)} until {cell(approval.expires_at)}"
        line += f" ({approval.warning})" if approval.warning else ""
    elif approval.history[-1].event is Step.CONSUMED:
        line += " and consumed"
    elif approval.history[-1].comment:
        line += f": {approval.history[-1].comment}"
    return visible(line)


def print_approvals(approvals: list[Approval]) -> None:
    print_table(
        ["ID", "LEVEL", "STATUS", "FROM", "WAITS FOR", "EXPIRES", "REQUEST"],
        (
            [
                each.approval_id,
                each.level,
                each.status,
                each.requester,
                "too few people" if each.warning else ", ".join(each.deciders) or None,
                each.expires_at if each.status is ApprovalStatus.PENDING else None,
                _request(each),
            ]
            for each in approvals
        ),
    )


def print_approval(approval: Approval) -> None:
    context = approval.context
    facts = {
        "Kind": approval.kind,
        "Level": f"{approval.level}: {approval.reason}",
        "From": approval.requester,
        "Session": approval.session_id,
        "Provider": context.provider,
        "Directory": context.working_directory,
        "Branch": context.branch,
        "Answer": approval.answer,
    }
    lines = [standing(approval), *_facts(facts), "  History:"]
    lines += [f"    {_entry(entry)}" for entry in approval.history]
    for heading, said in {"Prompt": context.prompt, "Last message": context.last_message}.items():
        if said:
            lines += [f"  {heading}:", *(f"  | {visible(line)}" for line in said.split("\n"))]
    # Its first line says what the facts above have said.
    lines += describe(approval)[1:]
    if approval.choices:
        lines += _facts({"Ids": ", ".join(choice.id for choice in approval.choices)})
    _print_lines(lines)


def print_delegations(delegations: list[Delegation]) -> None:
    print_table(
        ["FROM", "TO", "SINCE", "UNTIL"],
        ([each.from_user, each.to_user, each.since, each.until] for each in delegations),
    )


def print_explanation(explained: Explanation) -> None:
    people = "two people" if explained.level == "P3" else "one person"
    verdict = {"allow": "allowed", "deny": "denied", "ask": f"waits for {people}"}
    timeout = explained.timeout_seconds
    facts = {
        "Because": explained.reason,
        "Permission": explained.permission,
        "Deciders": ", ".join(explained.deciders),
        "Timeout": None if timeout is None else f"{timeout:g} s, then {explained.on_timeout}",
    }
    _print_lines([f"{explained.level}: {verdict[explained.outcome]}", *_facts(facts)])


def json_lines(records: Iterable[HistoryRecord]) -> str:
    """Exact, and all in ASCII, so that nothing in it acts on a terminal or breaks a line."""
    return "".join(f"{json.dumps(msgspec.to_builtins(record))}\n" for record in records)


def csv_lines(records: Iterable[HistoryRecord]) -> str:
    """One line a record, with control characters as escapes and no cell that is a formula."""
    output = io.StringIO()
    rows = (map(_csv_cell, msgspec.to_builtins(record).values()) for record in records)
    csv.writer(output, quoting=csv.QUOTE_ALL).writerows(rows)
    return output.getvalue()


def _csv_cell(value: str | list[str] | None) -> str:
    text = visible("\n".join(value) if isinstance(value, list) else value or "")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _who(approval: Approval) -> str:
    both = approval.level == "P3" and not approval.votes and len(approval.deciders) > 1
    names = ", ".join(approval.deciders) or "someone who may decide"
    return f"two of {names}" if both else " or ".join(approval.deciders) or names


def _request(approval: Approval) -> str:
    """What will be done comes before the title, which is only the agent's word for it."""
    paths = f"{approval.tool_kind} {' '.join(approval.paths)}" if approval.paths else None
    what = approval.command or paths or approval.title
    hidden = len(what) - LISTED_CHARS
    # The warning leads, where no padding can push it out of sight.
    return f"[{hidden} more characters in `show`] {what[:LISTED_CHARS]}" if hidden > 0 else what


def _entry(entry: HistoryEntry) -> str:
    parts = {
        "by": entry.by,
        "for": entry.on_behalf_of,
        "from": entry.from_user,
        "to": entry.to_user,
    }
    who = " ".join(f"{word} {name}" for word, name in parts.items() if name)
    comment = f": {entry.comment}" if entry.comment else ""
    return visible(f"{cell(entry.at)} {entry.event} {who}{comment}")


def _facts(facts: dict[str, str | None]) -> list[str]:
    return [visible(f"  {name + ':':<12}{value}") for name, value in facts.items() if value]


def _print_lines(lines: list[str]) -> None:
    write(STDOUT, "".join(f"{line}\n" for line in lines))
