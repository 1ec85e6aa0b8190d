"""Real agents behind stdio-to-ws."""

import shlex

import pytest

from compat.presets import PRESETS
from compat.presets.preset import installed_program
from tests.remote.programs import Server, tools
from tests.remote.servers import Cable, attachment
from tests.support import agents
from tests.support.rpc import statuses, text_of

pytestmark = pytest.mark.real


@pytest.mark.parametrize(("agent", "framing"), [("codex", "line"), ("claude", "raw")])
async def test_a_session_streams_asks_cancels_and_survives_a_dropped_link(
    agent, framing, bridges, start_near, home, work, model_url
):
    """Neither agent asks when it is started plainly, as it is here."""
    command = shlex.quote(str(installed_program(tools(), agent, PRESETS[agent])))
    relay = tools() / "stdio-to-ws/node_modules/.bin/stdio-to-ws"
    env = agents.configure(agent, home, model_url)
    server = Server([relay, "-q", "-f", framing, "-p", "PORT", command], home, env)
    await bridges.enter_async_context(server)
    cable = await bridges.enter_async_context(Cable(server.url))
    near, socket = await start_near(f"ws://{cable.address}", agent, directory=str(work))
    assert near.health["status"] == "ok"

    def begin(prompt, **params):
        return socket.begin_turn(prompt, provider=agent, **params)

    files = [attachment("note.txt", b"plums", "text/plain")]
    first = await begin("hello", inlineAttachments=files)
    assert "plums" in first["output"] and first["output"] == text_of(socket.events)

    for decision in ("deny", "allow"):
        turn = begin(f"[[write {work}/made hi]]")
        approval = await socket.pending_approval()
        assert (approval["paths"], (work / "made").exists()) == ([f"{work}/made"], False)
        await socket.decide(decision)
        assert (await turn)["status"] == "completed"
    assert (work / "made").exists()
    assert cable.connections == 2

    for stop, code in [
        (lambda: socket.begin("session.cancel", sessionId="s"), "CANCELLED"),
        (cable.cut, "AGENT_EXITED"),
    ]:
        socket.events.clear()
        turn = begin("[[slow 100]]")
        await socket.event(type="delta")
        stop()
        assert (await turn)["code"] == code
    assert "hello" in (await begin("[[recall]]"))["output"]
    assert "context_rebuilt" not in statuses(await socket.log())
