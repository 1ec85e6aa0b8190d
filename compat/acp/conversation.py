"""One ACP session on a connection of its own."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from compat.acp import prompts, updates
from compat.acp.inbox import Inbox
from compat.acp.peer import AUTH_REQUIRED, AgentFailure, Link, Peer, RpcError, as_object
from compat.acp.quirks import Quirks, TurnTrace
from compat.acp.selectors import Category, Selector, plain_modes, read_selectors
from compat.acp.terminals import Terminals
from compat.provider import Listener, Message, Outcome
from contract.turns import AgentMode, Failure, Usage
from contract.wire import Json

PROTOCOL_VERSION = 1
INITIALIZE: Json = {
    "protocolVersion": PROTOCOL_VERSION,
    "clientCapabilities": {"elicitation": {"form": {}}},
    "clientInfo": {"name": "acp-bridge", "version": version("acp-bridge")},
}

# Some agents send a turn's updates after its reply, or a session's history after loading it.
LINGER_SECONDS = 0.3
QUIET_SECONDS = 0.03
MAX_SETTLE_SECONDS = 3
DELETE_SECONDS = 5
MAX_ERROR_CHARS = 2000
MAX_LISTED_MODELS = 30


class AcpConversation:
    """A `Conversation`. Call `open` first, and `close` whether or not that succeeds."""

    def __init__(
        self,
        connect: Callable[[Peer], Link],
        directory: Path,
        listener: Listener,
        quirks: Quirks,
        mask: Callable[[str], str],
        terminals: Terminals | None = None,
    ) -> None:
        self.ref = ""
        self.restored = False
        self.agent_version = ""
        self._directory = directory
        self._listener = listener
        self._quirks = quirks
        self._mask = mask
        self._capabilities: Json = {}
        self._selectors: dict[Category, Selector] = {}
        self._modes = quirks.modes or {}
        self._mode: AgentMode = "default"
        self._usage_so_far = Usage()
        self._client_capabilities = INITIALIZE["clientCapabilities"] | (
            {"terminal": True} if terminals else {}
        )
        self._inbox = Inbox(
            connect, directory, listener, quirks, mask, self._settings_changed, terminals
        )
        self._peer = self._inbox.peer

    @property
    def usable(self) -> bool:
        return self._peer.lost is None

    @property
    def model(self) -> str | None:
        return (self._selectors["model"].current or None) if "model" in self._selectors else None

    @property
    def models(self) -> tuple[str, ...]:
        return self._selectors["model"].values if "model" in self._selectors else ()

    @property
    def notices(self) -> dict[str, Json]:
        return self._inbox.notices

    async def open(self, resume: str | None) -> None:
        """Shake hands, then reload `resume` or else start afresh. Raises `AgentFailure`."""
        try:
            await self._initialize()
            params = {"cwd": str(self._directory), "mcpServers": self._mcp_servers()}
            params |= self._quirks.session_params()
            state = await self._reload(resume, params) if resume else None
            self.restored = state is not None
            if state is None:
                state = await self._peer.request("session/new", params)
                self.ref = str(state.get("sessionId") or "")
        except RpcError as error:
            raise AgentFailure(self._quirks.classify(error), self._quote(error)) from None
        if not self.ref:
            raise AgentFailure(Failure.AGENT_ERROR, "The agent gave its session no id.")
        self._selectors |= read_selectors(state)
        self._modes = self._modes or plain_modes(self._selectors.get("mode"))

    async def send(self, message: Message) -> Outcome:
        turn = self._inbox.turn = TurnTrace()
        try:
            outcome = await self._run(message, turn)
        except AgentFailure as error:
            outcome = Outcome(failure=error.failure, error=error.reason)
        except RpcError as error:
            outcome = Outcome(failure=self._quirks.classify(error), error=self._quote(error))
        if turn.cancelled:
            outcome = Outcome("cancelled", outcome.usage)
        self._inbox.end_turn(finished=outcome.stop_reason == "end_turn" and not outcome.failure)
        lost_context = outcome.failure is Failure.CONTEXT_LOST
        if lost_context or self._quirks.needs_restart(turn):
            await self.close()
        return outcome

    def cancel(self) -> None:
        turn = self._inbox.turn
        if turn.prompting and not turn.interrupted:
            turn.interrupted = True
            self._peer.notify("session/cancel", {"sessionId": self.ref})
        turn.cancelled = True
        self._inbox.withdraw_questions()

    async def query(self, method: str) -> Json:
        """Call one of the agent's own methods. If it refuses, the result is empty."""
        with suppress(RpcError):
            return await self._peer.request(method, {})
        return {}

    async def discard(self) -> None:
        try:
            if self.ref and not self.restored and self._offers("delete") and self._quirks.deletes:
                with suppress(RpcError, AgentFailure, TimeoutError):
                    async with asyncio.timeout(DELETE_SECONDS):
                        await self._request("session/delete", {})
        finally:
            await self.close()

    async def close(self) -> None:
        if self._inbox.turn.prompting:
            self.cancel()
        self._inbox.end_turn(finished=False)
        await self._peer.close()

    def _mcp_servers(self) -> list[Json]:
        return []

    async def _initialize(self) -> None:
        hello = INITIALIZE | {"clientCapabilities": self._client_capabilities}
        reply = await self._peer.request("initialize", hello)
        if (spoken := reply.get("protocolVersion")) != PROTOCOL_VERSION:
            reason = f"The agent speaks ACP version {spoken!s:.20}, not {PROTOCOL_VERSION}."
            raise AgentFailure(Failure.AGENT_ERROR, reason)
        self._capabilities = as_object(reply.get("agentCapabilities"))
        self.agent_version = str(as_object(reply.get("agentInfo")).get("version") or "")

    def _offers(self, capability: str) -> bool:
        offer = as_object(self._capabilities.get("sessionCapabilities")).get(capability)
        return offer is not None and offer is not False

    async def _reload(self, ref: str, params: Json) -> Json | None:
        if self._offers("resume") and self._quirks.resumes:
            method = "session/resume"
        elif self._capabilities.get("loadSession"):
            method = "session/load"
        else:
            return None
        self.ref = ref
        try:
            state = await self._request(method, params)
        except RpcError as error:
            if error.code == AUTH_REQUIRED:
                raise
            self._listener.log(f"The agent could not reload its context: {self._quote(error)}\n")
            return None
        await self._settle()
        return state if self._quirks.confirms_reload(state) else None

    async def _run(self, message: Message, turn: TurnTrace) -> Outcome:
        await self._apply(message)
        blocks = await self._blocks(message)
        if turn.cancelled:
            return Outcome("cancelled")
        first_after_reload = self.restored and not self._inbox.live
        self._inbox.live = turn.prompting = True
        try:
            reply = await self._request("session/prompt", {"prompt": blocks})
        except (RpcError, AgentFailure):
            turn.prompting = False
            raise
        turn.prompting = False
        stop_reason = str(reply.get("stopReason") or "end_turn")
        if stop_reason == "end_turn" and not turn.produced and not turn.cancelled:
            await self._linger(turn)
        if stop_reason == "refusal" and first_after_reload and not turn.produced:
            reason = "The agent said that it had reloaded the conversation, but it has lost it."
            raise AgentFailure(Failure.CONTEXT_LOST, reason)
        usage = self._turn_usage(reply)
        if turn.failure is not None:
            reason = self._quote(turn.failure or turn.last_text) or "The model call failed."
            return Outcome(None, usage, Failure.MODEL_ERROR, reason)
        return Outcome(stop_reason, usage)

    async def _blocks(self, message: Message) -> list[Json]:
        text = prompts.disarm(message.text, self._quirks.slash_commands)
        blocks = [prompts.text_block(text)]
        # After a command, a note would be taken for its arguments.
        if not text.lstrip().startswith("/"):
            if message.follows_unfinished and self._quirks.keeps_unanswered_prompts:
                blocks.append(prompts.text_block(prompts.UNFINISHED_NOTE))
            if not self._inbox.live and not self.restored:
                names = self._quirks.instruction_files
                blocks += prompts.instruction_blocks(self._directory, names)
        if message.attachments:
            images = bool(as_object(self._capabilities.get("promptCapabilities")).get("image"))
            blocks += await asyncio.to_thread(
                prompts.attachment_blocks, message.attachments, images=images
            )
        return blocks

    def _turn_usage(self, reply: Json) -> Usage:
        usage = updates.read_usage(as_object(reply.get("usage")))
        if self._quirks.cumulative_usage and usage.total_tokens:
            usage, self._usage_so_far = updates.usage_since(self._usage_so_far, usage), usage
        return usage

    async def _linger(self, turn: TurnTrace) -> None:
        for _ in range(round(LINGER_SECONDS / QUIET_SECONDS)):
            await asyncio.sleep(QUIET_SECONDS)
            if turn.produced:
                await self._settle()
                return

    async def _settle(self) -> None:
        """Wait for a pause in the agent's updates."""
        for _ in range(round(MAX_SETTLE_SECONDS / QUIET_SECONDS)):
            heard = self._inbox.heard
            await asyncio.sleep(QUIET_SECONDS)
            if self._inbox.heard == heard:
                return

    async def _apply(self, message: Message) -> None:
        # The model goes first, because the modes and thought levels on offer depend on it.
        if message.model:
            await self._choose_model(message.model)
        await self._choose_mode(message.mode)
        levels = self._selectors.get("thought_level")
        if levels and message.thinking and message.thinking in levels.values:
            await self._choose(levels, message.thinking)

    async def _choose_model(self, name: str) -> None:
        models = self._selectors.get("model")
        if models is None:
            reason = f"The model {name} cannot be chosen: this agent offers no choice of model."
            raise AgentFailure(Failure.MODEL_UNAVAILABLE, reason)
        pattern = self._quirks.unlisted_models
        unlisted = name == models.current or (pattern and pattern.fullmatch(name))
        if value := models.find(name) or (name if unlisted else None):
            with suppress(RpcError):
                await self._choose(models, value)
                return
        choices = ", ".join(models.values[:MAX_LISTED_MODELS])
        more = " and more" if len(models.values) > MAX_LISTED_MODELS else ""
        reason = f"The agent cannot use the model {name}. It offers: {choices}{more}."
        raise AgentFailure(Failure.MODEL_UNAVAILABLE, reason)

    async def _choose_mode(self, mode: AgentMode) -> None:
        self._mode = mode
        if mode not in self._modes:
            raise AgentFailure(Failure.MODE_UNAVAILABLE, f"The agent offers no {mode} mode.")
        for category, value in self._modes[mode].items():
            selector = self._selectors.get(category)
            if selector is None or value not in selector.values:
                raise AgentFailure(Failure.MODE_UNAVAILABLE, f"The agent offers no {value} mode.")
            try:
                await self._choose(selector, value)
            except RpcError as error:
                reason = f"The agent would not enter its {value} mode: {self._quote(error)}"
                raise AgentFailure(Failure.MODE_UNAVAILABLE, reason) from None
            if self._selectors[category].current != value:
                reason = f"The agent did not enter its {value} mode."
                raise AgentFailure(Failure.MODE_UNAVAILABLE, reason)

    async def _choose(self, selector: Selector, value: str) -> None:
        if selector.current != value:
            reply = await self._request(*selector.request(value))
            self._selectors[selector.category].current = value
            self._selectors |= read_selectors(reply)
            if selector.category == "model":
                self._usage_so_far = Usage()

    def _settings_changed(self, update: Json) -> None:
        before = {category: selector.current for category, selector in self._selectors.items()}
        self._selectors |= read_selectors(update)
        if "currentModeId" in update and "mode" in self._selectors:
            self._selectors["mode"].current = str(update["currentModeId"])
        now = {category: selector.current for category, selector in self._selectors.items()}
        if now == before or not self._inbox.turn.prompting:
            return
        planning = "plan" in self._modes and self._modes["plan"].items() <= now.items()
        mode: AgentMode = "plan" if planning else "default"
        if mode != self._mode:
            self._mode = mode
            self._listener.mode_changed(mode)
        for category, value in self._modes[mode].items():
            if category in now and now[category] != value:
                # Any other mode may not ask. If this fails, the next turn tries again or fails.
                method, params = self._selectors[category].request(value)
                self._peer.send_request(method, {"sessionId": self.ref} | params)

    async def _request(self, method: str, params: Json) -> Json:
        return await self._peer.request(method, {"sessionId": self.ref} | params)

    def _quote(self, words: RpcError | str) -> str:
        """The agent's own words, made fit for a client."""
        text = words if isinstance(words, str) else words.explanation
        return self._mask(text).strip()[:MAX_ERROR_CHARS]
