import asyncio
import os
from contextlib import AsyncExitStack

import msgspec
import pytest

from catalog.providers import build_providers
from compat.provider import Message, SessionSpec
from compat.sandbox.confinement import Confinement, Tenant
from contract.settings import Settings
from tests.support.harness import scripted


class Heard:
    """A listener that records. A test answers the futures in `asked`."""

    def __init__(self):
        self.texts, self.events, self.modes, self.asked = [], [], [], []
        self.logged = ""
        self.behind = None

    def text(self, kind, text):
        self.texts.append(text)

    def event(self, event):
        self.events.append(event)

    def mode_changed(self, mode):
        self.modes.append(mode)

    def log(self, text):
        self.logged += text

    def ask(self, action, patience=None):
        self.asked.append((action, asyncio.get_running_loop().create_future()))
        return self.asked[-1][1]

    def backlog(self):
        return None if self.behind is None or self.behind.done() else self.behind


def message(text, **fields):
    return Message("turn", text, **fields)


def cell_in(root, env):
    """An unconfined cell of the owner's, for calling a preset."""
    settings = msgspec.convert({"runtime": {"sandbox": "none"}}, Settings)
    confinement = Confinement(settings, root / "data", (), {"HOME": str(root / "home")} | env)
    return confinement.cell(SessionSpec("owner", root), Tenant("agent"))


@pytest.fixture
def heard():
    return Heard()


@pytest.fixture
def make_provider(tmp_path):
    def make(name="scripted", own=None, environ=None, data_dir=tmp_path / "data", **tables):
        own = scripted() if own is None and name == "scripted" else own or {}
        tables["runtime"] = {"sandbox": "none"} | tables.get("runtime", {})
        settings = msgspec.convert({"providers": {name: own}} | tables, Settings)
        environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)} | (environ or {})
        return next(p for p in build_providers(settings, data_dir, environ) if p.id == name)

    return make


@pytest.fixture
async def converse(make_provider, heard, tmp_path):
    """Starts a conversation in `tmp_path`, and closes it when the test ends."""
    async with AsyncExitStack() as stack:

        async def start(*arguments, resume=None, **options):
            provider = make_provider(*arguments, **options)
            conversation = await provider.start(SessionSpec("owner", tmp_path, resume), heard)
            stack.push_async_callback(conversation.close)
            return conversation

        yield start
