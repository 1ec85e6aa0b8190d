"""Metrics, TLS and a path prefix."""

import json
import ssl
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bridge.client import Client, Unreachable
from bridge.server import metrics
from bridge.server.gate import Gate
from contract.settings import Settings
from tests.operations.certificates import Authority
from tests.support.rpc import request
from tests.support.scripted_agent import script


async def scrape(bridge):
    families = text_string_to_metric_families((await bridge.http().get("/metrics")).text)
    return {
        (sample.name.removeprefix("acp_bridge_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }


async def test_metrics_need_a_token_and_follow_the_work(bridge, socket):
    assert (await bridge.http(headers={}).get("/metrics")).status_code == 401
    await socket.turn("hello")
    await socket.turn(script("raise RpcError(-32603, 'no')"))
    await socket.turn(script("ask()"), wait=False)
    await socket.turn("queued", wait=False)
    await socket.pending_approval()
    found = await scrape(bridge)
    ones = [
        ("turns_total", "completed", "scripted"),
        ("turns_total", "failed", "scripted"),
        ("first_text_seconds_count", "scripted"),
        ("first_text_seconds_bucket", "+Inf", "scripted"),
        *(
            (name,)
            for name in ("queued_turns", "running_turns", "live_agents", "pending_approvals")
        ),
    ]
    assert {key: found[key] for key in ones} == dict.fromkeys(ones, 1)
    assert found["commit_seconds_count",] >= 4


async def test_a_blocked_loop_shows_as_lag(start_bridge, monkeypatch):
    monkeypatch.setattr(metrics, "LAG_SAMPLE_SECONDS", 0.01)
    bridge = await start_bridge()

    async def slow_samples():
        found = await scrape(bridge)
        return found["loop_lag_seconds_count",] - found["loop_lag_seconds_bucket", "0.1"]

    before = await slow_samples()
    time.sleep(0.15)
    assert await slow_samples() > before


async def test_tls_serves_the_client_and_the_commands(start_bridge, shell_of, tmp_path):
    authority = Authority(tmp_path)
    bridge = await start_bridge(tls=authority.issue("localhost"))
    named = bridge.url.replace("127.0.0.1", "localhost")
    assert named.startswith("https://")
    trust = ssl.create_default_context(cafile=authority.file)
    async with Client(named, bridge.token, tls=trust) as client:
        assert (await client.call_raw("health"))["status"] == "ok"
    for url, tls in [(named, None), (bridge.url, trust)]:
        with pytest.raises(Unreachable, match="not trusted"):
            await Client(url, bridge.token, tls=tls).dial()
    elsewhere = shell_of(bridge, BRIDGE_URL=named, SSL_CERT_FILE=str(authority.file))
    assert (await elsewhere.run("run", "hi")).stdout.text == "echo: hi"

    # On its own host the bridge is known by its certificate, not by a name or an authority.
    here = shell_of(bridge)
    assert json.loads((await here.run("call", "health")).stdout.text)["status"] == "ok"
    other = authority.issue("other.invalid")
    bridge.configure(tls=other)
    assert (await here.run("call", "health")).status == 5


@pytest.mark.parametrize("prefix", ["/team/bridge", "/acp", "/console"])
async def test_a_prefix_works_whether_or_not_the_proxy_strips_it(start_bridge, prefix):
    bridge = await start_bridge(public_url=f"https://bridge.example{prefix}/")
    http = bridge.http()
    for base in ("", prefix):
        assert "result" in (await http.post(f"{base}/acp/rpc", json=request("health"))).json()
        page = await http.get(f"{base}/", headers={"Accept": "text/html"})
        asset = page.text.partition('modulepreload" href=".')[2].partition('"')[0]
        assert (await http.get(base + asset)).headers["content-type"].startswith("text/javascript")
        socket = await bridge.connect(url=f"{bridge.socket_url.removesuffix('/acp')}{base}/acp")
        assert (await socket.call("health"))["status"] == "ok"
        assert (await bridge.http(headers={}).get(f"{base}/metrics")).status_code == 401
    assert (await http.get(f"{prefix}x/api/ping")).status_code == 404
    if prefix != "/acp":
        assert (await http.get(prefix)).headers["location"] == f"{prefix}/"


def test_a_default_port_in_the_public_url_is_the_origin_that_browsers_send():
    gate = Gate(Settings(public_url="https://bridge.example:443/x"), "127.0.0.1")
    assert gate.objection({"host": "127.0.0.1:1", "origin": "https://bridge.example"}) is None
