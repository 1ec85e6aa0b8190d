import json
import os

import msgspec
import pytest

from compat.provider import SessionSpec
from compat.sandbox.confinement import Confinement
from contract.settings import Settings
from tests.support.agents import write_files
from tests.support.scripted_agent import script

SECRET = "kept-from-agents"
# `runtime` tables for a test that is to run without and with bubblewrap.
SANDBOXES = [
    pytest.param({"sandbox": "none", "warm": 0}, id="unconfined"),
    pytest.param({"sandbox": "bubblewrap", "warm": 0}, id="confined", marks=pytest.mark.real),
]


async def attempts(socket, code, **params):
    """Has the scripted agent evaluate each expression of a dict. One that fails gives None."""
    prompt = script(f"""
        import subprocess
        def attempt(expression):
            try:
                return eval(expression, globals() | {{"subprocess": subprocess}})
            except OSError:
                return None
        say(json.dumps({{k: attempt(v) for k, v in {code!r}.items()}}, default=str))
    """)
    turn = await socket.turn(prompt, **params)
    assert turn["status"] == "completed", turn
    return json.loads(turn["output"])


class Machine:
    """The files of a bridge that is not running, and commands under its confinement."""

    def __init__(self, root, config="etc/config.toml", environ=None, **tables):
        self.root, self.work, self.data = root, root / "work", root / "data"
        self.config = root / config
        write_files(root, {config: SECRET, "data/token": SECRET, "home/diary": "owner's"})
        self.work.mkdir(exist_ok=True)
        tables = {"workspaces": {"w": {"path": str(self.work), "users": ["alice"]}}} | tables
        self.settings = msgspec.convert(tables, Settings)
        self.environ = {"PATH": os.environ["PATH"], "HOME": str(root / "home")} | (environ or {})
        private = (self.data, self.config)
        self.confinement = Confinement(self.settings, self.data, private, self.environ)

    async def run(self, line, user="owner", directory=None, max_bytes=1 << 20, **spec):
        spec = SessionSpec(user, directory or self.work, **spec)
        return await self.confinement.run(spec, ["sh", "-c", line], max_bytes=max_bytes)

    async def can(self, line, *arguments, **options):
        return (await self.run(line, *arguments, **options)).exit_code == 0


@pytest.fixture(params=SANDBOXES)
def sandbox(request):
    """The `runtime` table, without and with bubblewrap."""
    return request.param
