"""The flags of `acp-bridge schedule`, and the params that they stand for."""

import os
import re
import warnings
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from cyclopts import Parameter

from bridge.cli.exits import UsageError
from bridge.cli.options import Target, json_argument
from contract import methods
from contract.errors import BridgeError, Code
from contract.policy import OnTimeout
from contract.schedules import Missed, Overlap
from contract.sessions import SessionRef
from contract.turns import Permission
from contract.wire import Json

_UNIT_SECONDS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = re.compile(r"([0-9]{1,10})([wdhms])")


@Parameter(name="*", group="When")
@dataclass(frozen=True, kw_only=True)
class When:
    """A time rule.

    Args:
        cron: Five fields, such as "0 9 * * mon-fri", or a shorthand such as @daily.
        every: An interval, such as 90s, 15m, 1h30m or 2d.
        at: One time, such as "2030-01-31 09:00".
        anchor: The time from which --every counts. Default: now.
        timezone: An IANA zone, such as Europe/Berlin. Default: this machine's.
    """

    cron: str | None = None
    every: str | None = None
    at: str | None = None
    anchor: str | None = None
    timezone: str | None = None

    def fields(self, current_zone: str | None = None) -> Json:
        given = _given(
            cron=self.cron,
            everySeconds=None if self.every is None else _seconds("--every", self.every),
            at=None if self.at is None else _time("--at", self.at),
            anchor=None if self.anchor is None else _time("--anchor", self.anchor),
        )
        zone = self.timezone or (None if current_zone or not given else _local_zone())
        return given | _given(timezone=zone)

    def require_one(self) -> None:
        if sum(each is not None for each in (self.cron, self.every, self.at)) != 1:
            raise UsageError("Give one of --cron, --every and --at.")


@Parameter(name="*", group="What to run")
@dataclass(frozen=True, kw_only=True)
class What:
    """A turn's params.

    Args:
        provider: The agent to use. Default: routing chooses.
        model: The model to use.
        cwd: Where it works. Default: here, if the bridge is on this machine.
        session: Run in this one session each time. Default: a new session each time.
        permission: What the agent may do unasked. Default: ask.
        timeout: Seconds that a turn may take, not counting waits for approval.
        task: Any other turn params, as a JSON object. A null removes one.
    """

    provider: str | None = None
    model: str | None = None
    cwd: str | None = None
    session: str | None = None
    permission: Permission | None = None
    timeout: float | None = None
    task: str | None = None

    def fields(self, target: Target, prompt: str | None) -> Json:
        local = self.cwd and target.is_local
        return (json_argument("--task", self.task) if self.task else {}) | _given(
            taskPrompt=prompt,
            provider=self.provider,
            model=self.model,
            workingDirectory=_real(self.cwd or "") if local else self.cwd,
            sessionId=self.session,
            permission=self.permission,
            timeoutSeconds=self.timeout,
        )

    def defaults(self, target: Target) -> Json:
        """As for `run`: a session that exists keeps its directory, and any other works here."""
        if not target.is_local or (self.session and _exists(target, self.session)):
            return {}
        return {"workingDirectory": _real(".")}


@Parameter(name="*", group="When nobody is watching")
@dataclass(frozen=True, kw_only=True)
class Policies:
    """What happens when things do not go to plan.

    Args:
        missed: After an outage, skip what was missed (the default) or make up the latest.
        overlap: If the last turn is still busy, skip (the default) or run the newest afterwards.
        approval_timeout: How long an approval waits, such as 30m. 0 does not wait.
        on_timeout: Then deny the action and go on, or cancel the turn.
        approvals: The same as a JSON object, in which `plan` and `question` can differ.
    """

    missed: Missed | None = None
    overlap: Overlap | None = None
    approval_timeout: str | None = None
    on_timeout: OnTimeout | None = None
    approvals: str | None = None

    def fields(self, current_approvals: object = None) -> Json:
        wait = self.approval_timeout
        changes = (json_argument("--approvals", self.approvals) if self.approvals else {}) | _given(
            timeout=None if wait is None else _seconds("--approval-timeout", wait),
            onTimeout=self.on_timeout,
        )
        approvals = overlaid(current_approvals, changes)
        return _given(missed=self.missed, overlap=self.overlap, approvals=approvals)


def overlaid(current: object, changes: Json) -> Json | None:
    """An object that the bridge replaces whole, with these changes. None if there are none."""
    return _given(**(msgspec.to_builtins(current) or {}) | changes) if changes else None


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _seconds(flag: str, text: str) -> int:
    spelt = text.lower().replace(" ", "")
    spelt += "s" if spelt.isdigit() else ""
    if not spelt or _AMOUNT.sub("", spelt):
        raise UsageError(f"{flag} takes a duration such as 90s, 15m, 1h30m or 2d, not {text!r}.")
    return sum(int(count) * _UNIT_SECONDS[unit] for count, unit in _AMOUNT.findall(spelt))


def _time(flag: str, text: str) -> str:
    try:
        return datetime.fromisoformat(text.strip().upper()).isoformat()
    except ValueError:
        raise UsageError(f"{flag} takes a time such as '2030-01-31 09:00', not {text!r}.") from None


def _local_zone() -> str:
    # Imported here because most commands have no use for it.
    from tzlocal import get_localzone_name

    try:
        with warnings.catch_warnings(action="ignore"):
            name = get_localzone_name()
    except (LookupError, ValueError, OSError):
        name = None
    # For a TZ such as EST5, which names no zone, it answers with the system's.
    now = datetime.now().astimezone()
    if not name or now.astimezone(ZoneInfo(name)).utcoffset() != now.utcoffset():
        raise UsageError("This machine's time zone has no name: give --timezone.")
    return name


def _real(directory: str) -> str:
    try:
        return os.path.realpath(os.path.expanduser(directory))  # noqa: PTH111
    except OSError as error:
        raise UsageError(f"Cannot find the directory {directory}: {error.strerror}") from error


def _exists(target: Target, session_id: str) -> bool:
    try:
        target.ask(methods.SESSION_GET, SessionRef(session_id=session_id))
    except BridgeError as error:
        if error.code != Code.NOT_FOUND:
            raise
        return False
    return True
