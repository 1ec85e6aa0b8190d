"""The methods for a session's terminals."""

from bridge.routes.route import Route, direct
from compat.provider import HasTerminals
from contract import terminals as t
from contract.accounts import Caller
from contract.sessions import SessionRef
from orchestrator.core import Orchestrator


def routes(core: Orchestrator) -> list[Route]:
    async def terminals(caller: Caller, params: SessionRef) -> t.TerminalPage:
        agent = await core.sessions.conversation(caller, params)
        return t.TerminalPage(agent.terminals() if isinstance(agent, HasTerminals) else [])

    async def stop(caller: Caller, params: t.TerminalRef) -> t.Stopped:
        agent = await core.sessions.conversation(caller, params)
        if not isinstance(agent, HasTerminals):
            return t.Stopped(False)
        return t.Stopped(await agent.stop_terminal(params.terminal_id))

    return [direct(t.SESSION_TERMINALS, terminals), direct(t.SESSION_STOP_TERMINAL, stop)]
