"""`acp-bridge schedule`."""

from collections.abc import Iterable
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
from cyclopts import App

from bridge.cli.exits import Exit, UsageError
from bridge.cli.options import JsonFlag, Target, checked, text_argument
from bridge.cli.output import STDOUT, note, print_json, visible, write
from bridge.cli.schedule_options import Policies, What, When, overlaid
from bridge.cli.tables import print_table
from contract import schedule_methods as m
from contract import schedules as wire
from contract.errors import BridgeError, Code
from contract.methods import P
from contract.mistakes import explain
from contract.schedules import Occurrence, OccurrenceStatus, Schedule, ScheduleRef, ScheduleStatus
from contract.wire import Json

app = App(name="schedule", help="Run turns on a schedule.")

TIMES_SHOWN = 3
PAGE = 1000


@app.command
def create(
    name: str,
    prompt: str,
    /,
    *,
    when: When | None = None,
    what: What | None = None,
    policies: Policies | None = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Add a schedule, and show its rule in words with its next times.

    Args:
        name: What to call it. Other commands take this name or the id.
        prompt: The task, or `-` to read it from stdin.
    """
    target, when, what = target or Target(), when or When(), what or What()
    when.require_one()
    task = overlaid(what.defaults(target), what.fields(target, text_argument(prompt)))
    fields = {"name": name, "task": task} | when.fields() | (policies or Policies()).fields()
    _show(target, target.ask(m.CREATE, _params(wire.CreateParams, fields)), json)


@app.command
def preview(
    *,
    when: When | None = None,
    count: int = 5,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Show a rule in words with its next times, and create nothing.

    Args:
        count: How many times to show.
    """
    (when := when or When()).require_one()
    params = _params(wire.PreviewParams, when.fields() | {"count": count})
    found = (target or Target()).ask(m.PREVIEW, params)
    if json:
        print_json(found)
    else:
        _print([found.description, *(_clock(time, params.timezone) for time in found.times)])


@app.command(name="list")
def list_schedules(
    *, status: ScheduleStatus | None = None, json: JsonFlag = False, target: Target | None = None
) -> None:
    """List your schedules.

    Args:
        status: Only those in this state. Default: all but the deleted.
    """
    schedules = _matching(target or Target(), wire.ListParams(status=status))
    if json:
        print_json(schedules)
        return
    print_table(
        ["ID", "NAME", "STATUS", "NEXT", "LAST", "RULE"],
        [
            [
                each.schedule_id,
                each.name,
                each.status,
                each.next_run_at and _clock(each.next_run_at, each.timezone),
                each.last_occurrence and each.last_occurrence.status,
                each.description,
            ]
            for each in schedules
        ],
    )


@app.command(alias="show")
def get(schedule: str, /, *, json: JsonFlag = False, target: Target | None = None) -> None:
    """Show a schedule, by name or id."""
    target = target or Target()
    _show(target, target.ask(m.GET, _ref(target, schedule)), json)


@app.command
def update(
    schedule: str,
    /,
    *,
    name: str | None = None,
    prompt: str | None = None,
    revision: int | None = None,
    when: When | None = None,
    what: What | None = None,
    policies: Policies | None = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Change a schedule's later occurrences. What no flag names stays as it is.

    Args:
        schedule: Its name or id.
        name: A new name.
        prompt: A new task, or `-` to read it from stdin.
        revision: Refuse unless the schedule is still at this revision.
    """
    target = target or Target()
    changes = (what or What()).fields(target, None if prompt is None else text_argument(prompt))
    current = target.ask(m.GET, _ref(target, schedule))
    fields = {"name": name, "task": overlaid(current.task, changes)}
    fields |= (when or When()).fields(current.timezone)
    fields |= (policies or Policies()).fields(current.approvals)
    if all(value is None for value in fields.values()):
        raise UsageError("Give something to change.")
    known = {
        "scheduleId": current.schedule_id,
        "revision": current.revision if revision is None else revision,
    }
    _show(target, target.ask(m.UPDATE, _params(wire.UpdateParams, fields | known)), json)


@app.command
def pause(schedule: str, /, *, json: JsonFlag = False, target: Target | None = None) -> None:
    """Plan no more times until it is resumed. A running turn goes on."""
    target = target or Target()
    _show(target, target.ask(m.PAUSE, _ref(target, schedule)), json)


@app.command
def resume(schedule: str, /, *, json: JsonFlag = False, target: Target | None = None) -> None:
    """Plan times again, from now on."""
    target = target or Target()
    _show(target, target.ask(m.RESUME, _ref(target, schedule)), json)


@app.command
def delete(schedule: str, /, *, json: JsonFlag = False, target: Target | None = None) -> None:
    """End a schedule and keep its history. A running turn goes on."""
    target = target or Target()
    ref = _ref(target, schedule)
    result = target.ask(m.DELETE, ref)
    if json:
        print_json(result)
    else:
        note(f"Deleted. Its history stays: acp-bridge schedule history {ref.schedule_id}")


@app.command
def run(
    schedule: str,
    /,
    *,
    idempotency_key: str | None = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> Exit:
    """Start a schedule's task now, without waiting for its end. Exits with 1 if it is skipped.

    Args:
        schedule: Its name or id.
        idempotency_key: A repeat with this key shows the same occurrence and runs nothing again.
    """
    target = target or Target()
    params = checked(wire.RunParams(_ref(target, schedule).schedule_id, idempotency_key))
    occurrence = target.ask(m.RUN, params)
    if json:
        print_json(occurrence)
    else:
        _print_history([occurrence])
    return Exit.FAILED if occurrence.status is OccurrenceStatus.SKIPPED else Exit.OK


@app.command
def history(
    schedule: str, /, *, limit: int = 20, json: JsonFlag = False, target: Target | None = None
) -> None:
    """Show what became of each planned time, newest first.

    Args:
        schedule: Its name or id. A deleted one is found by its id.
        limit: How many entries to show.
    """
    target = target or Target()
    params = checked(wire.HistoryParams(_ref(target, schedule).schedule_id, limit=limit))
    page = target.ask(m.HISTORY, params)
    if json:
        print_json(page.occurrences)
    else:
        _print_history(page.occurrences)
    if page.cursor:
        note("There are older entries: raise --limit.")


def _params(kind: type[P], fields: Json) -> P:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"{explain(error, fields, kind)}.") from error


def _matching(target: Target, params: wire.ListParams) -> list[Schedule]:
    found: list[Schedule] = []
    params.limit = PAGE
    while True:
        page = target.ask(m.LIST, checked(params))
        found += page.schedules
        if page.cursor is None:
            return found
        params.cursor = page.cursor


def _ref(target: Target, name_or_id: str) -> ScheduleRef:
    ids = [each.schedule_id for each in _matching(target, wire.ListParams(name=name_or_id))]
    if len(ids) > 1:
        raise UsageError(f"Several schedules have that name. Give one id: {', '.join(ids)}.")
    return ScheduleRef(ids[0] if ids else name_or_id)


def _show(target: Target, schedule: Schedule, as_json: bool) -> None:
    if as_json:
        print_json(schedule)
        return
    task, last = schedule.task, schedule.last_occurrence
    assert task is not None
    times = [_clock(time, schedule.timezone) for time in _next_times(target, schedule)]
    rows = [
        ("Name", schedule.name),
        ("Id", schedule.schedule_id),
        ("Status", f"{schedule.status}, at revision {schedule.revision}"),
        ("Rule", schedule.description),
        *(("" if place else "Next", time) for place, time in enumerate(times)),
        ("Last", last and " ".join([_planned(last), last.status, last.reason or ""]).strip()),
        ("Prompt", task.task_prompt),
        ("Provider", task.named_provider),
        ("Directory", task.working_directory),
        ("Session", task.session_id or "a new one each time"),
        ("Permission", task.permission),
        ("Missed", schedule.missed),
        ("Overlap", schedule.overlap),
        ("Approvals", _patience(schedule.approvals)),
        ("Plans", _patience(schedule.approvals.plan)),
        ("Questions", _patience(schedule.approvals.question)),
    ]
    _print(f"{label:<12}{value}" for label, value in rows if value)


def _patience(patience: wire.Patience) -> str:
    wait = None if patience.timeout is None else f"wait {patience.timeout:g} s"
    then = patience.on_timeout and f"{patience.on_timeout} on timeout"
    return ", ".join(filter(None, [wait, then]))


def _next_times(target: Target, schedule: Schedule) -> list[datetime]:
    if schedule.next_run_at is None:
        return []
    params = wire.PreviewParams(
        cron=schedule.cron,
        every_seconds=schedule.every_seconds,
        anchor=schedule.anchor,
        at=schedule.at,
        timezone=schedule.timezone,
        after=schedule.next_run_at,
        count=TIMES_SHOWN - 1,
    )
    try:
        return [schedule.next_run_at, *target.ask(m.PREVIEW, params).times]
    except BridgeError as error:
        # That is how a rule with no later time is refused.
        if error.code != Code.INVALID_PARAMS:
            raise
        return [schedule.next_run_at]


def _print_history(occurrences: list[Occurrence]) -> None:
    print_table(
        ["PLANNED", "STATUS", "SESSION", "REASON"],
        [[_planned(each), each.status, each.session_id, each.reason] for each in occurrences],
    )


def _planned(occurrence: Occurrence) -> str:
    first = _clock(occurrence.planned_at)
    if occurrence.count > 1:
        return f"{first} to {_clock(occurrence.last_planned_at)} ({occurrence.count:,} times)"
    return f"{first} (run now)" if occurrence.manual else first


def _clock(time: datetime, zone: str | None = None) -> str:
    """In the zone or, if it has none or this machine does not know it, in the local one."""
    try:
        local = time.astimezone(ZoneInfo(zone) if zone else None)
    except (KeyError, ValueError):
        local = time.astimezone()
    return f"{local:%a %Y-%m-%d %H:%M:%S %Z}"


def _print(lines: Iterable[str]) -> None:
    write(STDOUT, "".join(f"{visible(line)}\n" for line in lines))
