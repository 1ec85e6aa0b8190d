"""The real OpenClaw gateway on loopback, with a scratch home and the scripted model."""

import asyncio
import json
import os
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.agents import require_loopback_only, write_files
from tests.support.model_stub import Handler, ModelStub

TOKEN = "gateway-test-token"
START_SECONDS = 240
THOUGHT = "Let me see."


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class _Thinker(Handler):
    """Model `two` reasons before it answers."""

    def send_events(self, events):
        def with_thought():
            first = next(events)
            if first["model"] == "two":
                delta = {"role": "assistant", "reasoning_content": THOUGHT}
                yield first | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
            yield first
            yield from events

        super().send_events(with_thought())


class Model(ModelStub):
    """The scripted model, served from a thread. It remembers what it was asked."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Thinker
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._entries = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def record(self, entry):
        self._entries.append(entry)

    def requests(self, marker):
        """Those that hold `marker`, less side jobs such as making a title."""
        bodies = [entry["body"] for entry in self._entries if entry.get("body", {}).get("tools")]
        return [body for body in bodies if marker in json.dumps(body["messages"])]

    def hang_ups(self):
        return sum("aborted" in entry for entry in self._entries)


class OpenClaw:
    """Its configuration leaves approvals at the gateway's default, in which nothing asks."""

    def __init__(self, root, model_url, **environ):
        self._environ = environ
        self.root = root
        self.workspace = root / "workspace"
        self.port = free_port()
        self.url = f"ws://127.0.0.1:{self.port}"
        self._process = None
        self.workspace.mkdir(parents=True)
        write_files(root, {".openclaw/openclaw.json": self._configuration(model_url)})

    def _configuration(self, model_url):
        off = {"enabled": False}
        models = [
            {"id": name, "name": name, "input": ["text", "image"], "reasoning": name == "two"}
            for name in ("one", "two")
        ]
        models[1]["compat"] = {"supportsReasoningEffort": True}
        stub = {"baseUrl": f"{model_url}/v1", "apiKey": "dummy", "api": "openai-completions"}
        return {
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": self.port,
                "controlUi": off,
                "auth": {"mode": "token", "token": TOKEN},
            },
            "update": {"checkOnStart": False},
            "discovery": {"mdns": {"mode": "off"}},
            "memory": {"search": off},
            "logging": {"file": str(self.root / "gateway.log")},
            "agents": {
                "defaults": {
                    "workspace": str(self.workspace),
                    "skipBootstrap": True,
                    "heartbeat": {"every": "0m"},
                    "model": {"primary": "stub/one"},
                }
            },
            "models": {
                "mode": "replace",
                "catalogRefresh": off,
                "providers": {"stub": stub | {"models": models}},
            },
        } | dict.fromkeys(("telemetry", "plugins", "browser", "cron"), off)

    def start(self):
        """Returns when it takes calls."""
        require_loopback_only()
        tools = Path(os.environ["ACP_BRIDGE_TOOLS"])
        environ = {"HOME": str(self.root), "TMPDIR": str(self.root), "PATH": os.environ["PATH"]}
        environ |= {"DO_NOT_TRACK": "1", "OPENCLAW_EXEC_SHELL_SNAPSHOT": "0"}
        for switch in ("NO_AUTO_UPDATE", "DISABLE_BONJOUR", "SKIP_CHANNELS", "NO_RESPAWN"):
            environ[f"OPENCLAW_{switch}"] = "1"
        output = self.root / "output"
        with output.open("w") as out:
            self._process = subprocess.Popen(
                ["node", tools / "openclaw/node_modules/openclaw/openclaw.mjs", "gateway"],
                env=environ | self._environ,
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
            )
        deadline = time.monotonic() + START_SECONDS
        while "[gateway] ready" not in output.read_text():
            assert self._process.poll() is None, output.read_text()
            assert time.monotonic() < deadline, output.read_text()
            time.sleep(0.1)

    def kill(self):
        """`kill -9`, for it and all that it started."""
        if self._process.poll() is None:
            gateway = psutil.Process(self._process.pid)
            for process in [gateway, *gateway.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self._process.wait()

    def ask_to_stop(self):
        """SIGTERM, after which it finishes its runs."""
        self._process.terminate()

    async def come_back(self):
        await asyncio.to_thread(self._process.wait, START_SECONDS)
        await asyncio.to_thread(self.start)

    def reported(self, text):
        return text in (self.root / "output").read_text()
