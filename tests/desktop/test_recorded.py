"""Every request that the real app was seen to send, with the fields that it reads."""

import json
from pathlib import Path

import pytest
from websockets.exceptions import InvalidStatus

from tests.desktop.app import RECORDED, App, SocketApp, is_handle, shown, variant
from tests.support.harness import scripted
from tests.support.rpc import text_of
from tests.support.scripted_agent import script


class Replay:
    def __init__(self, app):
        self.app = app
        self.sent = set()

    def body(self, name):
        self.sent.add(name)
        return RECORDED[name]["body"]

    async def call(self, name):
        return await self.app.call(self.body(name))

    async def download(self, name, url):
        self.sent.add(name)
        return await self.app.bridge.http(headers=self.app.headers(name)).get(url)


@pytest.mark.parametrize("transport", [App, SocketApp])
async def test_every_recorded_request(spawn_bridge, transport):
    bridge = await spawn_bridge(desktop={"provider": "scripted"}, providers={"alpha": scripted()})
    await bridge.probed()
    replay = Replay(transport(bridge))
    await check_start_up(replay)
    await check_gateway_turns(replay)
    await check_stopping(replay)
    await check_agent_turns(replay)
    await check_gateway_panel(replay)
    await check_downloads(replay)
    await check_wrong_token(replay)
    assert replay.sent == RECORDED.keys()


async def check_start_up(replay):
    found = await replay.call("capabilities")
    for holder in (found, found["capabilities"]):
        assert [entry["providerId"] for entry in holder["gatewayProviders"]] == ["openclaw"]
        assert "alpha" in [entry["providerId"] for entry in holder["providerCatalog"]]
        assert holder["availableExecutionTargets"] == ["agent", "gateway"]
    assert (found["multiAgent"], found["gatewayProviders"][0]["enabled"]) == (False, True)
    resolved = await replay.call("routing-resolve")
    assert "metadata" not in resolved and resolved["reason"]


async def check_gateway_turns(replay):
    for name, words in [("gateway-start", "Say hello."), ("gateway-message", "Again.")]:
        handle = await replay.call(name)
        assert is_handle(handle) and handle["status"] == "running"
        assert not [key for key in handle if key.startswith("require")]
        result = await replay.app.follow(handle)
        succeeded, answer = shown(result)
        assert succeeded and answer.endswith(words)
        assert (result["resolvedExecutionTarget"], result["runId"]) == ("gateway", handle["runId"])
        assert result["remoteWorkingDirectory"] in answer and "/owners/" not in answer
        assert (result["artifacts"], result["artifactStatus"]) == ([], "none")
    result = await replay.app.follow(await replay.call("gateway-start-attachment-and-skill"))
    (saved,) = Path(result["remoteWorkingDirectory"]).rglob("*a.txt")
    assert saved.read_text() == "hi"
    prompt = json.dumps(replay.app.bridge.received("session/prompt")[-1])
    assert str(saved) in prompt and "PDF" in prompt and "/client/" not in prompt
    assert result["artifacts"] == []


async def check_stopping(replay):
    unknown = await replay.call("tasks-get")
    assert (unknown["status"], shown(unknown)[0]) == ("failed", False)
    assert (await replay.call("tasks-cancel"))["accepted"]
    assert await replay.call("session-cancel") == {"accepted": True, "cancelled": False}
    assert await replay.call("session-close") == {"accepted": True, "closed": True}


async def check_agent_turns(replay):
    for name, words in [("agent-start", "Say hello."), ("agent-message", "Again.")]:
        replay.app.notifications.clear()
        result = await replay.call(name)
        succeeded, answer = shown(result)
        assert succeeded and answer.endswith(words) and "/client/" not in answer
        assert not is_handle(result)
        assert (result["resolvedExecutionTarget"], result["resolvedProviderId"]) == (
            "single-agent",
            "alpha",
        )
        assert text_of(replay.app.updates) == answer
        assert {(u["sessionId"], u["threadId"]) for u in replay.app.updates} == {
            ("draft:100-1",) * 2
        }
    assert not Path("/client").exists()


async def check_gateway_panel(replay):
    assert (await replay.call("skills-status"))["payload"]["skills"] == []
    connected = await replay.call("gateway-connect")
    assert connected["ok"] is False and connected["error"]["message"]
    assert await replay.call("gateway-disconnect") == {"accepted": True}
    logs = await replay.call("system-logs")
    assert (logs["bridgeStatus"], logs["gatewayStatus"]) == ("ok", "connected")
    assert any("turn ended" in line for line in logs["bridgeLogs"])
    heard = json.dumps([connected, logs]) + replay.app.bridge.stderr()
    assert "example-private" not in heard and "example-gateway-token" not in heard


async def check_downloads(replay):
    making = script("Path('b.pdf').write_bytes(bytes(range(256)) * 1000); say('made')")
    thread = dict.fromkeys(("sessionId", "threadId", "appThreadKey"), "draft:files")
    (artifact,) = (await replay.app.turn(variant("gateway-start", making, **thread)))["artifacts"]
    whole = await replay.download("artifact-download", artifact["downloadUrl"])
    assert (whole.status_code, len(whole.content)) == (200, artifact["sizeBytes"])
    rest = await replay.download("artifact-download-resume", artifact["downloadUrl"])
    assert (rest.status_code, rest.content) == (206, whole.content[400:])


async def check_wrong_token(replay):
    bridge, body = replay.app.bridge, replay.body("wrong-token")
    response = await bridge.http(headers=replay.app.headers("wrong-token")).post(
        "/acp/rpc", json=body
    )
    assert response.status_code == 401 and response.json()["error"]["message"]
    with pytest.raises(InvalidStatus, match="401"):
        await bridge.dial("wrong-token")
