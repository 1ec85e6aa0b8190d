"""Turning planned times into history and turns, inside one transaction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from contract.accounts import Caller
from contract.errors import BridgeError
from contract.schedules import OccurrenceStatus
from orchestrator.schedules import lifecycle, rules
from orchestrator.schedules.facts import OccurrenceFailed
from orchestrator.schedules.lifecycle import Outcome
from orchestrator.sessions.admission import Admitted
from orchestrator.sessions.node import Node
from orchestrator.store.schedules import Job, OccurrenceRow, ScheduleRow
from orchestrator.store.transaction import Tx

Admit = Callable[[Tx, Caller, Job], Admitted]

# History keeps an entry with an idempotency key for at least this long.
KEY_SECONDS = 86400


@contextmanager
def firing(tx: Tx, node: Node, admit: Admit, locked: Sequence[ScheduleRow]) -> Iterator["Firing"]:
    """New occurrences are stored all at once, at the end of the block."""
    batch = Firing(tx, node, admit, locked)
    yield batch
    batch.store()


class Firing:
    def __init__(self, tx: Tx, node: Node, admit: Admit, locked: Sequence[ScheduleRow]) -> None:
        self._tx = tx
        self._node = node
        self._admit = admit
        self._settings = node.settings.schedules
        self._occurrences = tx.schedules.open([row.key for row in locked])
        self._owners: dict[str, Caller] = {}
        self._moved: dict[int, ScheduleRow] = {}
        self._new: list[OccurrenceRow] = []

    def catch_up(self, row: ScheduleRow) -> None:
        """Account for every time up to now, and start what has been waiting, if it can."""
        if row.next_run_at is not None and row.next_run_at <= self._tx.now:
            self._reach(row, row.next_run_at)
        else:
            self._release(row)

    def run_now(self, row: ScheduleRow, idempotency_key: str | None) -> OccurrenceRow:
        occurrence = self._add(row, self._tx.now)
        occurrence.manual, occurrence.idempotency_key = True, idempotency_key
        self._offer(row, occurrence)
        return occurrence

    def pass_over(self, row: ScheduleRow, planned_at: float, why: Outcome) -> None:
        lifecycle.end(self._tx, self._add(row, planned_at), why)
        row.last_planned_at = planned_at

    def drop_waiting(self, row: ScheduleRow, why: Outcome) -> None:
        for occurrence in self._with_status(row, OccurrenceStatus.WAITING):
            lifecycle.end(self._tx, occurrence, why)

    def store(self) -> None:
        if moved := list(self._moved.values()):
            self._tx.schedules.record(moved, self._new)
            self._tx.schedules.trim(moved, self._settings.history, self._tx.now - KEY_SECONDS)

    def _reach(self, row: ScheduleRow, due: float) -> None:
        try:
            plan = rules.plan(row.rule, due, self._tx.now, row.missed, self._settings.grace)
        except BridgeError as unreadable:
            self._refuse(row, self._add(row, due), unreadable)
            row.status, row.next_run_at, row.last_planned_at = "paused", None, due
            return
        if plan.missed:
            if row.overlap == "merge":
                # It is older than the times that were missed, so it must not run in their place.
                self.drop_waiting(row, lifecycle.MERGED)
            entry = self._add(row, plan.missed.first)
            entry.last_planned_at, entry.count = plan.missed.last, plan.missed.length
            lifecycle.end(self._tx, entry, lifecycle.MISSED)
            row.last_planned_at = plan.missed.last
        if plan.run is None:
            self._release(row)
        else:
            self._offer(row, self._add(row, plan.run))
            row.last_planned_at = plan.run
        row.next_run_at = plan.next
        row.status = "finished" if plan.next is None else "active"

    def _add(self, row: ScheduleRow, planned_at: float) -> OccurrenceRow:
        row.last_number += 1
        occurrence = OccurrenceRow(
            schedule_key=row.key,
            number=row.last_number,
            planned_at=planned_at,
            last_planned_at=planned_at,
            revision=row.revision,
            job=row.job,
        )
        self._moved[row.key] = row
        self._new.append(occurrence)
        return occurrence

    def _offer(self, row: ScheduleRow, occurrence: OccurrenceRow) -> None:
        if row.overlap == "merge":
            self.drop_waiting(row, lifecycle.MERGED)
        else:
            # One may still wait from before an edit, and it was first.
            self._release(row)
        self._occurrences.setdefault(row.key, []).append(occurrence)
        self._try(row, occurrence)
        if occurrence.status is OccurrenceStatus.WAITING and row.overlap == "skip":
            lifecycle.end(self._tx, occurrence, lifecycle.OVERLAP)

    def _release(self, row: ScheduleRow) -> None:
        for occurrence in self._with_status(row, OccurrenceStatus.WAITING):
            self._try(row, occurrence)

    def _try(self, row: ScheduleRow, occurrence: OccurrenceRow) -> None:
        """Admit its turn, or record the refusal, or note the turn that is in its way."""
        tx, job = self._tx, occurrence.job
        assert job is not None
        if blocker := self._own_turn(row) or self._turn_in(row.user, job.task.session_id):
            tx.schedules.change(occurrence, blocked_by=blocker)
            return
        try:
            admitted = self._admit(tx, self._owner(row.user), job)
        except BridgeError as refusal:
            # That is nothing against this occurrence: undo it all, and leave it to the next start.
            if self._node.draining:
                raise
            self._refuse(row, occurrence, refusal)
            return
        turn = tx.turns.get(admitted.turn_key)
        assert turn is not None
        lifecycle.start(tx, occurrence, admitted.session_id, turn)

    def _refuse(self, row: ScheduleRow, occurrence: OccurrenceRow, refusal: BridgeError) -> None:
        tx = self._tx
        lifecycle.end(tx, occurrence, lifecycle.skipped(refusal.code, refusal.message))
        # Once for a run of them, or a lost workspace would be announced every minute.
        earlier = tx.schedules.history(row, occurrence.number, 1)
        if not earlier or earlier[0].reason != occurrence.reason:
            tx.tell(OccurrenceFailed(row, occurrence))

    def _own_turn(self, row: ScheduleRow) -> int | None:
        for occurrence in self._with_status(row, OccurrenceStatus.RUNNING):
            if self._tx.turns.get(occurrence.turn_key or 0):
                return occurrence.turn_key
            # A turn that is erased with its session tells nobody that it has ended.
            lifecycle.end(self._tx, occurrence, lifecycle.SESSION_GONE)
        return None

    def _turn_in(self, user: str, session_id: str | None) -> int | None:
        session = self._tx.sessions.find(user, session_id) if session_id else None
        ahead = self._tx.turns.open(session.key) if session else []
        return ahead[0].key if ahead else None

    def _owner(self, name: str) -> Caller:
        if name not in self._owners:
            user = self._tx.accounts.user(name)
            assert user is not None
            self._owners[name] = Caller(user.name, user.role)
        return self._owners[name]

    def _with_status(self, row: ScheduleRow, status: OccurrenceStatus) -> list[OccurrenceRow]:
        return [each for each in self._occurrences.get(row.key, ()) if each.status is status]
