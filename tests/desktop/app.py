"""The desktop app's side of the wire: its recorded requests, and its rules for reading replies."""

import asyncio
import copy
import itertools
import json
from pathlib import Path

import httpx

from tests.support.rpc import result_of

LINES = Path(__file__).with_name("requests.jsonl").read_text().splitlines()
RECORDED = {entry["name"]: entry for entry in map(json.loads, LINES)}
HANDLE_KEYS = ("runId", "appThreadKey", "openclawSessionKey")
ANSWER_KEYS = ("output", "summary", "resultSummary", "message", "content", "text", "output_text")
ERROR_KEYS = ("error", "errorMessage", "message", "unavailableMessage", "unavailableCode")

_ids = itertools.count()


def is_handle(result):
    provider = result.get("resolvedGatewayProviderId", "openclaw")
    return all(result.get(key) for key in HANDLE_KEYS) and "openclaw" in provider


def shown(result):
    """(succeeded, text), as the app would show a final result."""
    assert result.get("resolvedExecutionTarget", "gateway") in ("gateway", "single-agent")
    assert not {"files", "attachments", "resolvedEndpointTarget", "text"} & result.keys()
    keys = ANSWER_KEYS if result["success"] else ERROR_KEYS
    return result["success"], next(result[key] for key in keys if result.get(key))


def variant(name, words=None, permission="default", **params):
    """A recorded request with a new id, other words from the user, and other params."""
    body = copy.deepcopy(RECORDED[name]["body"])
    body["id"] = f"{next(_ids)}-{name}"
    if words is not None:
        header = body["params"]["taskPrompt"].partition("User request:\n")[0]
        header = header.replace("permission: default", f"permission: {permission}")
        params["taskPrompt"] = f"{header}User request:\n{words}"
    body["params"] |= params
    return body


class App:
    """Over HTTP: a fresh connection for each call, a chunked body, and SSE until the reply."""

    def __init__(self, bridge, token=None):
        self.bridge = bridge
        self.token = token or bridge.token
        self.notifications = []

    def headers(self, name="capabilities"):
        headers = dict(RECORDED[name]["headers"])
        headers["authorization"] = headers["authorization"].replace("test-token", self.token)
        headers.pop("transfer-encoding", None)
        return headers

    async def call(self, body):
        async def chunked():
            yield json.dumps(body).encode()

        async with (
            httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as client,
            client.stream(
                "POST", f"{self.bridge.url}/acp/rpc", content=chunked(), headers=self.headers()
            ) as response,
        ):
            assert response.request.headers["transfer-encoding"] == "chunked"
            assert response.headers["content-type"].startswith("text/event-stream")
            reply = None
            async for line in response.aiter_lines():
                if line.startswith("data: ") and reply is None:
                    reply = self._hear(json.loads(line.removeprefix("data: ")), body)
            return result_of(reply)

    def _hear(self, message, body):
        if message.get("id") == body["id"]:
            return message
        self.notifications.append(message)
        return None

    @property
    def updates(self):
        return [m["params"] for m in self.notifications if m["method"] == "session.update"]

    async def poll(self, handle, name="tasks-get"):
        return await self.call(variant(name, **{key: handle[key] for key in HANDLE_KEYS}))

    async def follow(self, result):
        """Poll while the result is a handle that says `running`."""
        if not is_handle(result):
            return result
        while (polled := await self.poll(result))["status"] == "running":
            await asyncio.sleep(0.02)
        return polled

    async def turn(self, body):
        return await self.follow(await self.call(body))


class SocketApp(App):
    """Over the WebSocket: one socket for each call."""

    async def call(self, body):
        websocket = await self.bridge.dial(self.token)
        await websocket.send(json.dumps(body))
        while (reply := self._hear(json.loads(await websocket.recv()), body)) is None:
            pass
        await websocket.close()
        return result_of(reply)
