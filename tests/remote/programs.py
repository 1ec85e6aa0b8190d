"""Third-party servers for the real tests."""

import asyncio
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from tests.remote.servers import free_port
from tests.support.rpc import eventually


def tools():
    return Path(os.environ["ACP_BRIDGE_TOOLS"])


class Server:
    """Runs `command`, in which PORT stands for a free port, with a scratch home."""

    def __init__(self, command, home, env):
        self.port = free_port()
        self.url = f"ws://127.0.0.1:{self.port}"
        self._command = [str(word).replace("PORT", str(self.port)) for word in command]
        self._home = home
        self._env = {"PATH": os.environ["PATH"], "HOME": str(home)} | env

    async def __aenter__(self):
        with (self._home / "server.log").open("a") as log:
            self._process = psutil.Popen(
                self._command,
                cwd=self._home,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        await eventually(self._listens)
        return self

    async def __aexit__(self, *_):
        for process in [*self._process.children(recursive=True), self._process]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        await asyncio.to_thread(self._process.communicate)

    async def restart(self):
        await self.__aexit__()
        await self.__aenter__()

    def runs(self, *command):
        for child in self._process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if child.cmdline() == list(command):
                    return True
        return False

    def _listens(self):
        assert self._process.poll() is None, (self._home / "server.log").read_text()
        return any(each.laddr.port == self.port for each in self._process.net_connections())
