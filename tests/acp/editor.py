"""A bare ACP client. The official SDK's types check every message that it hears."""

import asyncio
import itertools
import json

from acp import schema

from tests.support.rpc import PATIENCE, RpcError, eventually, request, result_of

RESULTS = {
    "initialize": schema.InitializeResponse,
    "session/new": schema.NewSessionResponse,
    "session/load": schema.LoadSessionResponse,
    "session/resume": schema.ResumeSessionResponse,
    "session/list": schema.ListSessionsResponse,
    "session/prompt": schema.PromptResponse,
    "session/set_config_option": schema.SetSessionConfigOptionResponse,
}
PARAMS = {
    "session/update": schema.SessionNotification,
    "session/request_permission": schema.RequestPermissionRequest,
    "$/cancel_request": schema.CancelRequestNotification,
}
UNTIL_GO = "say('before '); wait_for('go'); say('after')"
ASKS = "say(ask())"


class Editor:
    def __init__(self, send, lines):
        self.messages = []
        self.longest = 0
        self.send_text = send
        self._ids = itertools.count()
        self.reading = asyncio.create_task(self._read(lines))

    async def _read(self, lines):
        async for line in lines:
            self.longest = max(self.longest, len(line))
            self.messages.append(json.loads(line))

    def check(self):
        for message in self.messages:
            assert message.keys() <= {"jsonrpc", "id", "method", "params", "result", "error"}
            if "method" in message:
                PARAMS[message["method"]].model_validate(message["params"])

    async def send(self, **members):
        await self.send_text(json.dumps({"jsonrpc": "2.0", **members}))

    async def begin(self, method, /, **params):
        """Returns the request's id."""
        request_id = next(self._ids)
        await self.send(**request(method, params, request_id))
        return request_id

    async def result(self, request_id):
        def replies():
            return [m for m in self.messages if "method" not in m and m["id"] == request_id]

        [reply] = await eventually(replies, PATIENCE / 2)
        return result_of(reply)

    async def call(self, method, /, **params):
        result = await self.result(await self.begin(method, **params))
        if method in RESULTS:
            RESULTS[method].model_validate(result)
        return result

    async def refusal(self, method, /, **params):
        try:
            result = await self.call(method, **params)
        except RpcError as error:
            return error
        raise AssertionError(f"{method} was not refused: {result}")

    async def new(self, cwd, **params):
        self.opened = await self.call("session/new", cwd=str(cwd), mcpServers=[], **params)
        self.session = self.opened["sessionId"]
        return self.session

    async def load(self, session):
        self.session = session
        return await self.call("session/load", sessionId=session, cwd="/", mcpServers=[])

    async def begin_prompt(self, text):
        blocks = [{"type": "text", "text": text}]
        return await self.begin("session/prompt", sessionId=self.session, prompt=blocks)

    async def prompt(self, text):
        return await self.result(await self.begin_prompt(text))

    async def cancel(self):
        await self.send(method="session/cancel", params={"sessionId": self.session})

    def heard(self, method):
        return [m for m in self.messages if m.get("method") == method]

    def updates(self, kind):
        updates = [m["params"]["update"] for m in self.heard("session/update")]
        return [update for update in updates if update["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"]["text"] for update in self.updates(kind))

    async def hears(self, text):
        await eventually(lambda: text in self.text())

    async def question(self, number=1):
        found = await eventually(lambda: self.heard("session/request_permission")[number - 1 :])
        return found[0]

    async def answer(self, question, option):
        outcome = {"outcome": "selected", "optionId": option}
        await self.send(id=question["id"], result={"outcome": outcome})

    async def withdrawn(self, question):
        params = {"requestId": question["id"]}
        await eventually(lambda: params in [m["params"] for m in self.heard("$/cancel_request")])
