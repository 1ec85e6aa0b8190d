"""A bare JSON-RPC client that shares no code with the product, and records all that it hears."""

import asyncio
import inspect
import itertools
import json
import os

from websockets.exceptions import ConnectionClosed

PATIENCE = int(os.environ.get("TEST_PATIENCE", 60))
FINAL = {"completed", "failed", "cancelled", "interrupted", "unavailable"}


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.number = error["code"]
        self.message = error["message"]
        self.data = error["data"]
        self.code = self.data["code"]


async def eventually(check, patience=PATIENCE):
    """Poll `check`, which may be async, until its result is true. Returns that result."""
    async with asyncio.timeout(patience):
        while True:
            result = check()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)


def request(method, params=None, request_id=1):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params or {}}


def result_of(reply):
    if "error" in reply:
        raise RpcError(reply["error"])
    return reply["result"]


def text_of(events):
    return "".join(event["delta"] for event in events if event["type"] == "delta")


def statuses(events):
    return [event["event"] for event in events if event["type"] == "status"]


def sse_messages(body):
    lines = [line.removeprefix("data: ") for line in body.split("\n") if line.startswith("data: ")]
    return [line if line == "[DONE]" else json.loads(line) for line in lines]


class Socket:
    def __init__(self, websocket):
        self.websocket = websocket
        # Every message, in order of arrival.
        self.messages = []
        # The params of each `session.update`.
        self.events = []
        self._ids = itertools.count(1)
        self._waiting = {}
        self._reader = asyncio.create_task(self._read())

    def begin(self, method, /, **params):
        """Send a call without waiting. Returns a task for its result."""
        return asyncio.create_task(self.call(method, **params))

    async def call(self, method, /, **params):
        """The result. Raises `RpcError` for an error, and `ConnectionError` if no reply comes."""
        request_id = f"call-{next(self._ids)}"
        reply = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        await self.websocket.send(json.dumps(request(method, params, request_id)))
        return result_of(await asyncio.wait_for(reply, PATIENCE))

    async def refusal(self, method, /, **params):
        """The `RpcError` that the call must give."""
        try:
            result = await self.call(method, **params)
        except RpcError as error:
            return error
        raise AssertionError(f"{method} was not refused: {result}")

    async def turn(self, prompt, session="s", provider="scripted", **params):
        named = {"provider": provider} if provider else {}
        return await self.call(
            "session.message", sessionId=session, taskPrompt=prompt, **named, **params
        )

    def begin_turn(self, prompt, session="s", **params):
        return asyncio.create_task(self.turn(prompt, session, **params))

    async def exchange(self, raw):
        """Send any text or bytes, and return the next message."""
        seen = len(self.messages)
        await self.websocket.send(raw)
        return (await eventually(lambda: self.messages[seen:]))[0]

    async def event(self, **fields):
        """The first event, heard already or yet to come, that has these fields."""
        found = await eventually(lambda: [e for e in self.events if fields.items() <= e.items()])
        return found[0]

    def notifications(self, method):
        return [
            m["params"] for m in self.messages if isinstance(m, dict) and m.get("method") == method
        ]

    async def pending_approval(self, **filters):
        async def pending():
            return (await self.call("approval.list", **filters))["approvals"]

        return (await eventually(pending))[0]

    async def decide(self, decision, **params):
        """Wait for an approval, and decide it."""
        approval_id = (await self.pending_approval())["approvalId"]
        return await self.call(
            "approval.decide", approvalId=approval_id, decision=decision, **params
        )

    async def session_with(self, session="s", **fields):
        """Wait until `session.get` has these fields."""

        async def matching():
            try:
                found = await self.call("session.get", sessionId=session)
            except RpcError:
                return None
            return fields.items() <= found.items() and found

        return await eventually(matching)

    async def log(self, session="s"):
        """The session's whole stored log."""
        events, after = [], {}
        while (page := await self.call("session.events", sessionId=session, **after))["events"]:
            events += page["events"]
            after = {"after": page["offset"]}
        return events

    async def close(self):
        await self.websocket.close()
        await self._reader

    async def drop(self):
        """Vanish with no close frame."""
        self.websocket.transport.abort()
        await self._reader

    async def _read(self):
        try:
            async for text in self.websocket:
                self._hear(json.loads(text))
        except ConnectionClosed:
            pass
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(ConnectionError("the socket closed before the reply"))

    def _hear(self, message):
        self.messages.append(message)
        if isinstance(message, list):
            return
        if message.get("method") == "session.update":
            self.events.append(message["params"])
        elif (reply := self._waiting.pop(message.get("id"), None)) and not reply.done():
            reply.set_result(message)
