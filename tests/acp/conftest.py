import asyncio

import pytest

from tests.acp.editor import Editor


@pytest.fixture
async def editors():
    """Checks what each editor of a test has heard."""
    started = []
    yield started
    for editor in started:
        editor.reading.cancel()
        await asyncio.gather(editor.reading, return_exceptions=True)
        editor.check()


@pytest.fixture
def dial(editors):
    async def dial(bridge, token=None, query="provider=scripted"):
        websocket = await bridge.dial(token, f"{bridge.socket_url}?{query}")
        editors.append(editor := Editor(websocket.send, websocket))
        editor.websocket = websocket
        editor.greeting = await editor.call("initialize", protocolVersion=1)
        return editor

    return dial


@pytest.fixture
async def editor(bridge, dial):
    """It has a new session open."""
    editor = await dial(bridge)
    await editor.new(bridge.work)
    return editor
