"""Real bridges for tests: in the test's own process, or as `acp-bridge serve`."""

import asyncio
import json
import os
import signal
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import httpx
from websockets.asyncio.client import connect

from bridge.config import load_settings
from bridge.server.main import open_bridge
from compat.presets import PRESETS
from compat.process.orphans import sweep_orphans
from tests.support import scripted_agent
from tests.support.rpc import PATIENCE, Socket, eventually, request, result_of

TOKEN = "test-token"
CONFINED = {"sandbox": None}
# The bridge takes itself for root or for an ordinary user, whoever runs the tests.
ACCOUNTS = {
    "root": ("unshare", "--map-root-user") if os.getuid() else (),
    "ordinary": () if os.getuid() else ("unshare", "--map-user=60998", "--map-group=60998"),
}
REPOSITORY = Path(__file__).parents[2]


def scripted(setup="", record=None, **settings):
    """The settings of a provider that runs `scripted_agent`."""
    command = [sys.executable, "-IS", scripted_agent.__file__, "--setup", setup]
    return {"command": command + (["--record", str(record)] if record else []), **settings}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


class Bridge:
    """A bridge on a free loopback port, with its files under `root`.

    `config` holds the tables of the configuration file, and under `environ` further variables
    (None removes one). The presets are off unless it names them. There is a provider `scripted`
    unless `providers.scripted` is None; `received()` lists what it was sent. Agents are not
    confined unless `runtime.sandbox` is given: `runtime=CONFINED` leaves it at its default.
    """

    def __init__(self, root, config):
        self.root = root
        self.data_dir = root / "data"
        self.work = root / "work"
        self.config_file = root / "etc" / "config.toml"
        self.record = self.work / "received.jsonl"
        self.token = TOKEN
        self.url = None
        for directory in (self.work, root / "home", self.config_file.parent):
            directory.mkdir(parents=True, exist_ok=True)
        environ = {"PATH": os.environ["PATH"], "HOME": str(root / "home"), "LANG": "C.UTF-8"}
        environ |= {"BRIDGE_AUTH_TOKEN": TOKEN, "BRIDGE_DATA_DIR": str(self.data_dir)}
        environ |= config.pop("environ", {})
        self.environ = {name: value for name, value in environ.items() if value is not None}
        self.launcher = config.pop("launcher", ())
        self.configure(**config)
        self._clients = AsyncExitStack()

    def configure(self, **config):
        """Write the configuration file anew."""
        providers = {name: {"enabled": False} for name in PRESETS}
        providers |= {"scripted": scripted(record=self.record)} | config.get("providers", {})
        config["providers"] = {name: own for name, own in providers.items() if own is not None}
        config["runtime"] = {"sandbox": "none"} | config.get("runtime", {})
        config["runtime"] = {k: v for k, v in config["runtime"].items() if v is not None}
        lines = [f"{key} = {toml(value)}\n" for key, value in config.items()]
        self.config_file.write_text("".join(lines))

    @property
    def listen(self):
        """The same port again after a restart."""
        return self.url.removeprefix("http://") if self.url else "127.0.0.1:0"

    @property
    def socket_url(self):
        return f"ws{self.url.removeprefix('http')}/acp"

    def headers(self, token=None):
        return {"Authorization": f"Bearer {token or self.token}"}

    async def dial(self, token=None, url=None, **options):
        """A bare WebSocket, which reads nothing unless it is told to."""
        options = {"additional_headers": self.headers(token), "max_size": None} | options
        websocket = await connect(url or self.socket_url, proxy=None, close_timeout=1, **options)
        self._clients.callback(websocket.transport.abort)
        return websocket

    async def connect(self, token=None, **options):
        socket = Socket(await self.dial(token, **options))
        self._clients.push_async_callback(socket.drop)
        return socket

    def http(self, token=None, **options):
        options = {"headers": self.headers(token), "base_url": self.url} | options
        client = httpx.AsyncClient(trust_env=False, verify=False, timeout=PATIENCE, **options)
        self._clients.push_async_callback(client.aclose)
        return client

    async def post(self, method, /, **params):
        """One call over plain HTTP."""
        response = await self.http().post("/acp/rpc", json=request(method, params))
        return result_of(response.json())

    async def add_user(self, name, role="member", **limits):
        """Returns the user's token."""
        return (await self.post("user.create", name=name, role=role, **limits))["token"]

    def received(self, method=None):
        """What `scripted` has been sent, by the probe too."""
        lines = self.record.read_bytes().split(b"\n")[:-1] if self.record.exists() else []
        return [m for m in map(json.loads, lines) if method in (None, m.get("method"))]

    async def probed(self):
        """Wait for the first probes. Returns their summaries by provider."""

        async def settled():
            summaries = (await self.post("acp.capabilities"))["providerProbeSummary"]
            done = all(summary["status"] != "checking" for summary in summaries)
            return done and {summary["providerId"]: summary for summary in summaries}

        return await eventually(settled)

    async def restart(self):
        await self.stop()
        await self.start()

    async def __aenter__(self):
        try:
            await self.start()
        except BaseException:
            await self.stop()
            raise
        return self

    async def __aexit__(self, *_):
        try:
            await self._clients.aclose()
        finally:
            await self.stop()


class LocalBridge(Bridge):
    """Quick to start, and runs on the test's clock. `core` is its orchestrator."""

    def __init__(self, root, config, clock):
        super().__init__(root, config)
        self._clock = clock
        self._task = None

    async def start(self):
        settings = load_settings(self.config_file, self.environ, listen=self.listen)
        self._stop = asyncio.Event()
        started = asyncio.get_running_loop().create_future()

        async def serve():
            async with open_bridge(
                settings, self.environ, self._clock, self.config_file
            ) as running:
                running.hurry.set()
                started.set_result(running)
                await self._stop.wait()

        self._task = asyncio.create_task(serve())
        await asyncio.wait([self._task, started], return_when=asyncio.FIRST_COMPLETED)
        if not started.done():
            await self.stop()
        self.url, self.core = started.result().url, started.result().core

    async def stop(self):
        if task := self._task:
            self._task = None
            self._stop.set()
            await task


class BridgeProcess(Bridge):
    """Can be killed. `stdout()` and `stderr()` are what its latest run has printed.

    The key `launcher` gives a command to start it with, such as one of `ACCOUNTS`.
    """

    process = None

    async def start(self):
        arguments = ["serve", "--listen", self.listen, "--config", str(self.config_file)]
        with (self.root / "out").open("w") as out, (self.root / "err").open("w") as err:
            self.process = await asyncio.create_subprocess_exec(
                *(*self.launcher, sys.executable, "-m", "bridge", *arguments),
                env=self.environ,
                cwd=REPOSITORY,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
        await eventually(lambda: "wscat" in self.stdout() or self.process.returncode is not None)
        assert self.process.returncode is None, self.stderr()
        self.url = (self.data_dir / "url").read_text().strip()

    def stdout(self):
        return (self.root / "out").read_text()

    def stderr(self):
        return (self.root / "err").read_text()

    async def kill(self):
        """`kill -9`."""
        self.process.kill()
        await self.process.wait()

    async def stop(self):
        """SIGTERM and, to hurry it, SIGINT. Returns the exit code."""
        if self.process.returncode is None:
            self.process.terminate()
            self.process.send_signal(signal.SIGINT)
        try:
            return await asyncio.wait_for(self.process.wait(), PATIENCE)
        finally:
            if self.process.returncode is None:
                await self.kill()

    async def __aexit__(self, *_):
        await super().__aexit__()
        await sweep_orphans(self.data_dir)
        assert "Traceback" not in self.stderr(), self.stderr()
