"""Who may decide and who may see an approval, as the store has it at this moment."""

from functools import cached_property

from contract.accounts import Role
from contract.roles import DECIDERS
from orchestrator.store.approvals import ApprovalRow, Window
from orchestrator.store.delegations import DelegationRow
from orchestrator.store.transaction import Tx

APPROVERS = ("approver", "admin")


class Team:
    """Reads users and delegations once, when first needed. Do not keep one across a change."""

    def __init__(self, tx: Tx) -> None:
        self._tx = tx

    @cached_property
    def roles(self) -> dict[str, Role]:
        """Of those who are not disabled."""
        return {user.name: user.role for user in self._tx.accounts.users() if not user.disabled}

    @cached_property
    def delegations(self) -> list[DelegationRow]:
        return self._tx.approvals.delegations.in_force(self._tx.now)

    def is_fit(self, name: str | None) -> bool:
        """Whether they can be an assignee or a delegate."""
        return name is not None and self.roles.get(name) in DECIDERS

    def is_admin(self, name: str) -> bool:
        return self.roles.get(name) == "admin"

    def first_assignee(self, requester: str, level: str) -> str | None:
        """None stands for all approvers."""
        return requester if level != "P3" and self.is_fit(requester) else None

    def entitled(self, row: ApprovalRow) -> set[str]:
        """Who may decide it or, once it is settled, could have."""
        if not row.waited:
            return set()
        return self.open_to(row.requester, row.level, row.assignee, row.settled_at)

    def open_to(
        self, requester: str, level: str, assignee: str | None, settled_at: float | None = None
    ) -> set[str]:
        approvers = {name for name, role in self.roles.items() if role in APPROVERS}
        if level == "P3":
            # So of any two of these, one is an approver who is not the requester.
            return approvers | set(filter(self.is_fit, [requester]))
        if assignee is None:
            return approvers
        if not self.is_fit(assignee):
            return set()
        # Only the assignee's own delegates: delegation does not chain, or reach into the past.
        delegates = (
            each.to_user
            for each in self.delegations
            if each.from_user == assignee and (settled_at is None or each.since <= settled_at)
        )
        return {assignee, *filter(self.is_fit, delegates)}

    def lists(self, name: str, row: ApprovalRow) -> bool:
        """Whether it belongs in their inbox."""
        return name in (row.requester, row.assignee) or name in self.entitled(row)

    def shows(self, name: str, row: ApprovalRow) -> bool:
        return self.lists(name, row) or name in self._tx.approvals.actors(row)

    def keys_for(self, name: str, window: Window) -> list[int]:
        held = [each for each in self.delegations if each.to_user == name]
        approver = self.roles.get(name) in APPROVERS
        return self._tx.approvals.keys_for(name, window, held, approver=approver)
