"""Agents started ahead of need, so that a new session does not wait seconds for one."""

import asyncio
import os
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from compat.own_config import AGENT_CONFIG_NAMES
from compat.provider import Answer, Conversation, Listener, ProviderError, SessionSpec, Verdict
from contract.approvals import Action
from contract.events import Event, TextEvent
from contract.turns import AgentMode
from contract.wire import new_id
from orchestrator.sessions.node import Node
from orchestrator.sessions.slots import Slot, Use
from orchestrator.sessions.specs import spec_for

REMEMBERED_SESSIONS = 16
# How much less each earlier session counts toward the guess.
FADING = 0.6
HELD_CALLS = 64


class Habit(NamedTuple):
    """What a new session asked for."""

    user: str
    provider: str
    # None for a scratch directory.
    directory: str | None


def likeliest(recent: list[Habit], count: int) -> list[Habit]:
    """Share `count` spares among the habits, by how often and how lately each was seen."""
    weights: dict[Habit, float] = {}
    for age, habit in enumerate(reversed(recent)):
        weights[habit] = weights.get(habit, 0) + FADING**age
    shares = [(weight / n, habit) for habit, weight in weights.items() for n in range(1, count + 1)]
    return [habit for _, habit in sorted(shares, key=lambda share: -share[0])[:count]]


def _briefing_state(directory: Path) -> object:
    """Changes when anything does that an agent reads as it starts."""
    state: set[object] = set()
    with suppress(OSError):
        state.add(directory.stat().st_ino)
        files = [*directory.glob("*.md"), directory / ".env", directory / ".git" / "HEAD"]
        for name in AGENT_CONFIG_NAMES:
            files += [directory / name, *(directory / name).glob("*")]
        state.update((file, file.lstat().st_ctime_ns) for file in files if os.path.lexists(file))
    return state


class _Relay:
    """A listener that holds what it hears until a session takes it over."""

    def __init__(self) -> None:
        self._listener: Listener | None = None
        self._held: deque[Callable[[Listener], None]] = deque(maxlen=HELD_CALLS)

    def connect(self, listener: Listener) -> None:
        self._listener = listener
        while self._held:
            self._held.popleft()(listener)

    def _pass(self, call: Callable[[Listener], None]) -> None:
        if self._listener:
            call(self._listener)
        else:
            self._held.append(call)

    def text(self, kind: type[TextEvent], text: str) -> None:
        self._pass(lambda listener: listener.text(kind, text))

    def event(self, event: Event) -> None:
        self._pass(lambda listener: listener.event(event))

    def mode_changed(self, mode: AgentMode) -> None:
        self._pass(lambda listener: listener.mode_changed(mode))

    def log(self, text: str) -> None:
        self._pass(lambda listener: listener.log(text))

    def ask(self, action: Action, patience: float | None = None) -> asyncio.Future[Answer]:
        if self._listener:
            return self._listener.ask(action, patience)
        refusal: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        refusal.set_result(Answer(Verdict.WITHDRAWN))
        return refusal

    def backlog(self) -> asyncio.Future[None] | None:
        return self._listener.backlog() if self._listener else None


class Spare:
    def __init__(self, habit: Habit, spec: SessionSpec) -> None:
        self.habit = habit
        self.spec = spec
        # Set when it has been taken, or is no longer wanted.
        self.over = asyncio.Event()
        self.slot = Slot(habit.user, self.over.set)
        self.relay = _Relay()
        self.seen: object = None
        self.starting: asyncio.Task[Conversation] | None = None
        self.taken = False

    async def conversation(self) -> Conversation | None:
        """For whoever took it. None if it did not start, or has died since."""
        assert self.starting is not None
        try:
            conversation = await self.starting
        except ProviderError:
            return None
        if conversation.usable:
            return conversation
        await self.dismiss()
        return None

    async def dismiss(self) -> None:
        assert self.starting is not None
        self.starting.cancel()
        await asyncio.wait([self.starting])
        if not self.starting.cancelled() and self.starting.exception() is None:
            await self.starting.result().discard()


class Spares:
    """Nothing is started until a session has shown what is wanted."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._recent: deque[Habit] = deque(maxlen=REMEMBERED_SESSIONS)
        self._spares: list[Spare] = []
        self._changed = asyncio.Event()
        # Names the scratch directories that no session has yet, in case of a crash.
        self._markers = node.data_dir / "spares"
        node.slots.on_release = self._changed.set

    def expect(self, habit: Habit) -> None:
        if self._node.settings.runtime.warm:
            self._recent.append(habit)
            self._changed.set()

    def scratch_directories(self, user: str, provider: str | None) -> list[str]:
        """Where the user's spares wait for a session that names no directory."""
        return [
            str(spare.spec.directory)
            for spare in list(self._spares)
            if spare.spec.scratch
            and spare.habit.user == user
            and provider in (None, spare.habit.provider)
        ]

    def take(self, provider: str, spec: SessionSpec, slot: Slot) -> Spare | None:
        """A spare that was started just as this session's agent would be, with its slot."""
        for spare in self._spares:
            if spare.over.is_set() or spare.spec.directory != spec.directory:
                continue
            fits = (spare.habit.provider, spare.spec) == (provider, spec)
            if fits and spare.seen == _briefing_state(spec.directory):
                spare.taken = True
                spare.over.set()
                self._node.slots.hand_over(spare.slot, slot)
                return spare
            if fits or spec.scratch:
                spare.over.set()
        return None

    async def keep_forever(self) -> NoReturn:
        for marker in self._markers.glob("*"):
            await self._clear_scratch(self._node.data_dir / "scratch" / marker.name)
        async with asyncio.TaskGroup() as keepers:
            while True:
                await self._changed.wait()
                self._changed.clear()
                for habit in self._missing():
                    spare = self._plan(habit)
                    if self._node.slots.acquire_spare(spare.slot):
                        self._spares.append(spare)
                        self._begin(spare)
                        keepers.create_task(self._keep(spare))

    def _missing(self) -> list[Habit]:
        """Dismisses the spares that are no longer likely to be wanted."""
        count = 0 if self._node.draining else self._node.settings.runtime.warm
        wanted = Counter(likeliest(list(self._recent), count))
        for spare in self._spares:
            if not spare.over.is_set():
                wanted[spare.habit] -= 1
                if wanted[spare.habit] < 0:
                    spare.over.set()
        return list(wanted.elements())

    def _plan(self, habit: Habit) -> Spare:
        directory = habit.directory or str(self._node.data_dir / "scratch" / new_id("dir"))
        return Spare(
            habit, spec_for(self._node, habit.user, directory, scratch=not habit.directory)
        )

    def _begin(self, spare: Spare) -> None:
        directory = spare.spec.directory
        # If these fail, so does the start, which is dealt with.
        with suppress(OSError):
            if spare.spec.scratch:
                self._markers.mkdir(exist_ok=True)
                (self._markers / directory.name).touch()
                directory.mkdir(mode=0o700, parents=True)
        spare.seen = _briefing_state(directory)
        provider = self._node.catalog.get(spare.habit.provider)
        spare.starting = asyncio.create_task(provider.start(spare.spec, spare.relay))

    async def _keep(self, spare: Spare) -> None:
        starting = spare.starting
        assert starting is not None

        def give_up() -> None:
            """Until a session shows that it is wanted after all."""
            self._recent = deque((h for h in self._recent if h != spare.habit), REMEMBERED_SESSIONS)
            spare.over.set()

        def check_start(task: asyncio.Task[Conversation]) -> None:
            if not task.cancelled() and task.exception():
                give_up()

        starting.add_done_callback(check_start)
        timer = self._node.clock.call_later(self._node.settings.runtime.idle_ttl, give_up)
        try:
            await spare.over.wait()
        finally:
            timer.cancel()
            self._spares.remove(spare)
            if not spare.taken:
                self._node.slots.mark(spare.slot, Use.LEAVING)
                await spare.dismiss()
                self._node.slots.release(spare.slot)
            if spare.spec.scratch:
                await self._clear_scratch(spare.spec.directory)

    async def _clear_scratch(self, directory: Path) -> None:
        # Through the writer, so that it comes after any admission that was offered the directory.
        taken = await self._node.store.record(lambda tx: tx.sessions.any_under(str(directory)))
        with suppress(OSError):
            (self._markers / directory.name).unlink()
            if not taken:
                directory.rmdir()
