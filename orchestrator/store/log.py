"""Each session's event log. Appends are held until the commit, which writes them all at once."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from sqlalchemy import Executable, bindparam, func, select

from contract.events import DeltaEvent, Event, PromptEvent, ThoughtEvent
from contract.frames import shorten, split_text
from contract.wire import moment
from orchestrator.store.queries import Sql
from orchestrator.store.rows import FINAL, Origin, SessionRow, Stored, TurnRow
from orchestrator.store.tables.sessions import events, sessions

_c = events.c
_s = sessions.c
_HEADS = (
    select(_s.key, _s.last_offset)
    .where(_s.key.in_(bindparam("keys", expanding=True)))
    .order_by(_s.key)
    .with_for_update()
)
_MOVE_HEAD = sessions.update().where(_s.key == bindparam("session"))
_INSERT = events.insert()
_between = (
    select(_c.offset, _c.turn_key, _c.kind, _c.body)
    .where(_c.session_key == bindparam("session"))
    .where(_c.offset > bindparam("after"), _c.offset < bindparam("before"))
    .limit(bindparam("limit"))
)
_PAGE = _between.order_by(_c.offset)
_answer = _between.where(_c.turn_key == bindparam("turn"), _c.kind == "delta")
_ANSWER = {False: _answer.order_by(_c.offset), True: _answer.order_by(_c.offset.desc())}

# A reader fetches a few events, and then as many as their size says that it has room for.
FIRST_FETCH = 16
LARGEST_FETCH = 512
FETCH_BYTES = 1024 * 1024


class _Delta(msgspec.Struct):
    delta: str


_decode_delta = msgspec.json.Decoder(_Delta).decode


class Log:
    def __init__(self, sql: Sql, now: float, budget: int) -> None:
        self._sql = sql
        self._now = now
        self._at = moment(now)
        self._budget = budget
        self._heads: dict[int, int] = {}
        self._unwritten: list[dict[str, Any]] = []
        # By session, for whoever follows the log live.
        self.appended: dict[int, list[Stored]] = {}

    def lock(self, session_keys: Iterable[int]) -> None:
        """Get ready to append to many logs, in one query."""
        if missing := [key for key in session_keys if key not in self._heads]:
            self._heads.update((key, head) for key, head in self._sql.fetch(_HEADS, keys=missing))

    def head(self, session: SessionRow) -> int:
        """The last offset, counting what this transaction has appended."""
        return self._heads.setdefault(session.key, session.last_offset)

    def append(self, origin: Origin, event: Event, *, final: bool = False) -> None:
        """Give the event the next offset, or several if it is long text.

        An agent may still be talking when its session is deleted, so that is no error.
        """
        key = origin.session_key
        if key not in self._heads:
            self.lock([key])
            if key not in self._heads:
                return
        self._sql.changes += 1
        for piece in self._pieces(event):
            self._heads[key] = piece.offset = offset = self._heads[key] + 1
            piece.session_id = origin.session_id
            piece.thread_id = origin.thread_id
            piece.turn_id = origin.turn_id
            piece.source = origin.source
            piece.at = self._at
            body, whole = msgspec.json.encode(piece), None
            if len(body) > self._budget:
                body, whole = shorten(body, self._budget), body
            kind = FINAL if final else str(piece.__struct_config__.tag)
            stored = Stored(offset, origin.turn_key, kind, body)
            self.appended.setdefault(key, []).append(stored)
            self._unwritten.append(stored._asdict() | {"session_key": key, "whole": whole})

    def _pieces(self, event: Event) -> list[Event]:
        match event:
            case DeltaEvent(delta=text) | ThoughtEvent(delta=text) | PromptEvent(prompt=text):
                return [type(event)(piece) for piece in split_text(text, self._budget)]
            case _:
                return [event]

    def flush(self) -> None:
        if not self._unwritten:
            return
        self._sql.change(_INSERT, self._unwritten)
        moved = [
            {"session": key, "last_offset": self._heads[key], "last_activity_at": self._now}
            for key in {row["session_key"] for row in self._unwritten}
        ]
        self._sql.change(_MOVE_HEAD, moved)
        self._unwritten = []

    def forget(self, session: SessionRow) -> None:
        """Call before deleting a session, so that nothing more is appended to its log."""
        self.flush()
        self._heads.pop(session.key, None)

    def page(self, session_key: int, after: int, limit: int, max_bytes: int) -> list[Stored]:
        """The next events: at least one if there is any, and no more than fit `max_bytes`."""
        page: list[Stored] = []
        span = {"after": after, "before": after + min(limit, 2**31) + 1}
        for stored in self._scan(_PAGE, span, session=session_key):
            max_bytes -= len(stored.body) + 1
            if page and max_bytes < 0:
                break
            page.append(stored)
        return page

    def _scan(self, query: Executable, span: dict[str, int], **values: int) -> Iterator[Stored]:
        """The events between two offsets, in the query's order, with few in memory at a time."""
        count = FIRST_FETCH
        while span["after"] + 1 < span["before"]:
            rows = list(map(Stored._make, self._sql.fetch(query, limit=count, **span, **values)))
            yield from rows
            if len(rows) < count:
                return
            span["after" if rows[0].offset < rows[-1].offset else "before"] = rows[-1].offset
            fitting = FETCH_BYTES * count // sum(len(row.body) for row in rows)
            count = max(min(fitting, LARGEST_FETCH), 2)

    def whole(self, session_key: int, offset: int) -> bytes | None:
        query = select(func.coalesce(_c.whole, _c.body)).where(
            _c.session_key == session_key, _c.offset == offset
        )
        return self._sql.fetch(query).scalar()

    def answer(
        self, session: SessionRow, turn: TurnRow, max_chars: int, *, from_end: bool = False
    ) -> tuple[str, bool]:
        """The start or the end of what the agent said in a turn, and whether there is more."""
        pieces: list[str] = []
        length = 0
        for piece in self._deltas(session, turn, from_end):
            pieces.append(piece)
            length += len(piece)
            if length > max_chars:
                break
        if from_end:
            return "".join(reversed(pieces))[-max_chars:], length > max_chars
        return "".join(pieces)[:max_chars], length > max_chars

    def _deltas(self, session: SessionRow, turn: TurnRow, from_end: bool) -> Iterator[str]:
        self.flush()
        span = {"after": turn.first_offset, "before": (turn.last_offset or self.head(session)) + 1}
        for stored in self._scan(_ANSWER[from_end], span, session=session.key, turn=turn.key):
            yield _decode_delta(stored.body).delta

    def running_tools(self, session: SessionRow, turn: TurnRow) -> bool:
        """Whether the turn's latest tool event is of a call that has not ended."""
        query = select(_c.body).where(
            _c.session_key == session.key, _c.offset > turn.first_offset, _c.kind == "tool"
        )
        body = self._sql.fetch(query.order_by(_c.offset.desc()).limit(1)).scalar()
        return body is not None and msgspec.json.decode(body)["status"] in (
            "pending",
            "in_progress",
        )

    def trim(self, session: SessionRow, through: int) -> None:
        self.flush()
        self._sql.change(events.delete().where(_c.session_key == session.key, _c.offset <= through))
        self._sql.change(_MOVE_HEAD, {"session": session.key, "trimmed_offset": through})
