"""The `schedule.*` methods. Another user's schedule looks the same as one that does not exist."""

import asyncio
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any

from contract import schedules as wire
from contract.accounts import Caller
from contract.errors import BridgeError, Code
from contract.schedules import Occurrence, Schedule, ScheduleRef
from contract.wire import Count, moment, new_id
from orchestrator.facts import Fact, TurnEnded
from orchestrator.paging import cursor_at, position_of
from orchestrator.schedules import lifecycle, rules
from orchestrator.schedules.firing import Firing, firing
from orchestrator.schedules.scheduler import Scheduler
from orchestrator.schedules.tasks import Tasks
from orchestrator.schedules.views import occurrence_view, schedule_view, schedule_views
from orchestrator.sessions.node import Node
from orchestrator.sessions.service import Sessions
from orchestrator.signals import Topic
from orchestrator.store.schedules import Job, Rule, ScheduleRow
from orchestrator.store.transaction import Tx

_POSITION: Any = Count


class Schedules:
    def __init__(self, node: Node, sessions: Sessions) -> None:
        self._node = node
        self._store = node.store
        self._tasks = Tasks(node, sessions)
        self._scheduler = Scheduler(node, self._tasks.admit)

    def react(self, tx: Tx, fact: Fact) -> None:
        if isinstance(fact, TurnEnded) and fact.turn.source == "schedule":
            lifecycle.turn_ended(tx, fact.turn)

    async def fire_forever(self) -> None:
        await self._scheduler.run()

    async def preview(self, caller: Caller, params: wire.PreviewParams) -> wire.Preview:
        def work() -> wire.Preview:
            now = self._node.clock.now()
            rule = rules.read_rule(params, now)
            after = rules.instant_of("after", params.after, rule.zone) if params.after else now
            # An interval with no anchor is shown as if it were created at `after`.
            rule = rules.read_rule(params, after)
            rules.first_time(rule, after)
            times = islice(rules.times_after(rule, after), params.count)
            return wire.Preview(list(map(moment, times)), rules.describe(rule))

        return await asyncio.to_thread(work)

    async def create(self, caller: Caller, params: wire.CreateParams) -> Schedule:
        def check(tx: Tx) -> tuple[Rule, float]:
            rule = rules.read_rule(params, tx.now)
            first = rules.first_time(rule, tx.now)
            self._tasks.check(tx, caller, params.task)
            return rule, first

        rule, first = await self._store.read(check)

        def job(tx: Tx) -> Schedule:
            # The user's row guards the count.
            tx.accounts.user(caller.name, lock=True)
            most = self._node.settings.schedules.per_user
            if tx.schedules.count(caller.name) >= most:
                message = f"you already have {most} schedules: delete one first"
                raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="schedulesPerUser")
            row = ScheduleRow(
                schedule_id=new_id("sch"),
                user=caller.name,
                name=params.name,
                rule=rule,
                missed=params.missed,
                overlap=params.overlap,
                created_at=tx.now,
                next_run_at=first,
                job=Job(params.task, params.approvals),
            )
            tx.schedules.add(row)
            tx.signal(Topic.SCHEDULES)
            return schedule_view(tx, row)

        return await self._store.write(job)

    async def get(self, caller: Caller, params: ScheduleRef) -> Schedule:
        return await self._store.read(
            lambda tx: schedule_view(tx, _living(tx, caller, params.schedule_id))
        )

    async def list(self, caller: Caller, params: wire.ListParams) -> wire.SchedulePage:
        after = position_of(params.cursor, _POSITION) if params.cursor else 0

        def job(tx: Tx) -> wire.SchedulePage:
            rows = tx.schedules.page(caller.name, params, after, params.limit + 1)
            page = rows[: params.limit]
            cursor = cursor_at(page[-1].key) if len(rows) > len(page) else None
            return wire.SchedulePage(schedule_views(tx, page), cursor)

        return await self._store.read(job)

    async def history(self, caller: Caller, params: wire.HistoryParams) -> wire.History:
        before = position_of(params.cursor, _POSITION) if params.cursor else None

        def job(tx: Tx) -> wire.History:
            row = _known(tx, caller, params.schedule_id)
            rows = tx.schedules.history(row, before or row.last_number + 1, params.limit + 1)
            page = rows[: params.limit]
            cursor = cursor_at(page[-1].number) if len(rows) > len(page) else None
            return wire.History([occurrence_view(row, each) for each in page], cursor)

        return await self._store.read(job)

    async def update(self, caller: Caller, params: wire.UpdateParams) -> Schedule:
        def current(tx: Tx) -> ScheduleRow:
            row = _living(tx, caller, params.schedule_id)
            if row.revision != params.revision:
                message = f"the schedule is at revision {row.revision}, not {params.revision}"
                raise BridgeError(Code.CONFLICT, message, revision=row.revision)
            return row

        def check(tx: Tx) -> Rule:
            row = current(tx)
            rule = rules.read_rule(params, tx.now, row.rule)
            if rule != row.rule:
                rules.first_time(rule, _accounted(tx, row))
            if params.task:
                self._tasks.check(tx, caller, params.task)
            return rule

        rule = await self._store.read(check)

        def job(tx: Tx) -> Schedule:
            row = current(tx)
            assert row.job is not None
            with self._firing(tx, row) as batch:
                batch.catch_up(row)
            if rule != row.rule and row.status != "paused":
                first = rules.first_time(rule, _accounted(tx, row))
                tx.schedules.update(row, status="active", next_run_at=first)
            tx.schedules.update(
                row,
                revision=row.revision + 1,
                name=params.name or row.name,
                rule=rule,
                missed=params.missed or row.missed,
                overlap=params.overlap or row.overlap,
                job=Job(params.task or row.job.task, params.approvals or row.job.approvals),
            )
            return schedule_view(tx, row)

        return await self._store.write(job)

    async def pause(self, caller: Caller, params: ScheduleRef) -> Schedule:
        def job(tx: Tx) -> Schedule:
            row = _living(tx, caller, params.schedule_id)
            self._halt(tx, row, lifecycle.PAUSED)
            if row.status == "active":
                tx.schedules.update(row, status="paused", next_run_at=None)
            return schedule_view(tx, row)

        return await self._store.write(job)

    async def resume(self, caller: Caller, params: ScheduleRef) -> Schedule:
        def job(tx: Tx) -> Schedule:
            row = _living(tx, caller, params.schedule_id)
            if row.status == "paused":
                upcoming = rules.next_time(row.rule, _accounted(tx, row))
                with self._firing(tx, row) as batch:
                    if upcoming is None and row.rule.at not in (None, row.last_planned_at):
                        batch.pass_over(row, row.rule.at or 0, lifecycle.PAUSED)
                status = "finished" if upcoming is None else "active"
                tx.schedules.update(row, status=status, next_run_at=upcoming)
            return schedule_view(tx, row)

        return await self._store.write(job)

    async def delete(self, caller: Caller, params: ScheduleRef) -> wire.Deleted:
        def job(tx: Tx) -> wire.Deleted:
            row = _known(tx, caller, params.schedule_id)
            if row.status == "deleted":
                return wire.Deleted(False)
            self._halt(tx, row, lifecycle.DELETED)
            tx.schedules.update(
                row, status="deleted", deleted_at=tx.now, next_run_at=None, job=None
            )
            return wire.Deleted(True)

        return await self._store.write(job)

    async def run(self, caller: Caller, params: wire.RunParams) -> Occurrence:
        def job(tx: Tx) -> Occurrence:
            row, key = _living(tx, caller, params.schedule_id), params.idempotency_key
            occurrence = tx.schedules.with_idempotency_key(row, key) if key else None
            if occurrence is None:
                with self._firing(tx, row) as batch:
                    batch.catch_up(row)
                    occurrence = batch.run_now(row, key)
            return occurrence_view(row, occurrence)

        return await self._store.write(job)

    def _halt(self, tx: Tx, row: ScheduleRow, why: lifecycle.Outcome) -> None:
        """Deal with the times that have come, and leave nothing that would start later."""
        with self._firing(tx, row) as batch:
            batch.catch_up(row)
            batch.drop_waiting(row, why)

    def _firing(self, tx: Tx, row: ScheduleRow) -> AbstractContextManager[Firing]:
        tx.signal(Topic.SCHEDULES)
        return firing(tx, self._node, self._tasks.admit, [row])


def _known(tx: Tx, caller: Caller, schedule_id: str) -> ScheduleRow:
    row = tx.schedules.find(caller.name, schedule_id)
    if row is None:
        raise BridgeError(Code.NOT_FOUND, f"no schedule {schedule_id!r}")
    return row


def _living(tx: Tx, caller: Caller, schedule_id: str) -> ScheduleRow:
    row = _known(tx, caller, schedule_id)
    if row.status == "deleted":
        raise BridgeError(Code.NOT_FOUND, f"the schedule {schedule_id!r} has been deleted")
    return row


def _accounted(tx: Tx, row: ScheduleRow) -> float:
    """The time after which new ones may be planned, even if the clock has been set back."""
    return max(tx.now, row.last_planned_at or 0)
