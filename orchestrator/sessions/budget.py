"""Counting what a turn spends while it runs. Pure rules.

Agents report a turn's tokens only when it ends. Until then the count is an estimate that errs low.
"""

from dataclasses import dataclass, field

from contract.turns import Failure
from orchestrator.store.rows import Stop

CHARS_A_TOKEN = 5
# Anything larger is an agent's mistake, and could overflow the store's counters.
LARGEST_CONTEXT = 10**9


@dataclass(slots=True)
class Budget:
    max_tokens: int | None = None
    max_tool_calls: int | None = None
    # What is left of the user's `dailyTokens`.
    tokens_left_today: int | None = None
    _chars: int = 0
    _tool_calls: set[str] = field(default_factory=set)
    _requests: int = 0
    # Each call to the model pays for the whole context, and a tool call comes between two calls.
    _earlier_calls: int = 0
    _this_call: int = 0

    @property
    def tokens(self) -> int:
        return max(self._earlier_calls + self._this_call, self._chars // CHARS_A_TOKEN)

    def note_text(self, chars: int) -> None:
        self._chars += chars

    def note_context(self, tokens: int) -> None:
        self._this_call = min(tokens, LARGEST_CONTEXT)

    def note_tool(self, tool_call_id: str) -> None:
        if tool_call_id not in self._tool_calls:
            self._tool_calls.add(tool_call_id)
            self._earlier_calls += self._this_call
            self._this_call = 0

    def note_request(self) -> None:
        """Some agents ask for a tool without ever reporting the call."""
        self._requests += 1

    def overrun(self) -> Stop | None:
        """Why the running turn must stop, if it must."""
        most = self.max_tool_calls
        if most is not None and max(len(self._tool_calls), self._requests) > most:
            return Stop(Failure.BUDGET_EXCEEDED, f"The turn went past maxToolCalls ({most}).")
        if self.tokens_left_today is not None and self.tokens >= self.tokens_left_today:
            return Stop(Failure.BUDGET_EXCEEDED, "The user's dailyTokens are used up for today.")
        return self.past_max_tokens(self.tokens)

    def past_max_tokens(self, tokens: int) -> Stop | None:
        if self.max_tokens is None or tokens <= self.max_tokens:
            return None
        return Stop(Failure.BUDGET_EXCEEDED, f"The turn went past maxTokens ({self.max_tokens}).")
