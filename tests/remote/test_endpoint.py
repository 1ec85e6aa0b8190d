"""Reaching a remote provider, in every protocol: what a probe says when that fails."""

import asyncio
import json
import ssl
import subprocess

import pytest

from compat.remote.endpoint import tls_context
from tests.remote.servers import FAR_TOKEN, agent_relay, free_port, http_server, socket_server
from tests.remote.test_settings import build

WAYS = [("ws", "acp"), ("ws", "codex"), ("ws", "bridge"), ("http", "bridge")]


def probe(url, protocol):
    own = {"url": url, "protocol": protocol, "token_env": "T"}
    return build({"T": FAR_TOKEN}, far=own)["far"].probe()


@pytest.mark.parametrize(("scheme", "protocol"), WAYS)
async def test_a_closed_port_is_broken_with_a_remedy_and_no_secret(scheme, protocol):
    address = f"127.0.0.1:{free_port()}"
    health = await probe(f"{scheme}://{address}/s3cret-path?key=s3cret-key", protocol)
    assert health.status == "broken"
    assert f"far at {scheme}://{address} cannot be reached" in health.reason
    assert "providers.far.url" in health.remedy
    assert "s3cret" not in health.explanation


@pytest.mark.parametrize(("scheme", "protocol"), WAYS)
@pytest.mark.parametrize(
    ("status", "expected", "words"),
    [
        ("401 No", "unauthenticated", "providers.far.token_env"),
        ("403 No", "unauthenticated", "refused the token"),
        ("404 No", "broken", "HTTP 404"),
        ("502 No", "broken", "HTTP 502"),
        ("307 Moved", "broken", "redirect"),
    ],
)
async def test_an_http_refusal_is_explained_and_never_followed(
    scheme, protocol, status, expected, words
):
    heads = []

    async def respond(head, _):
        heads.append(head)
        return status, "Location: /elsewhere\r\n", head.encode()

    async with http_server(respond) as address:
        health = await probe(f"{scheme}://{address}", protocol)
    assert (health.status, len(heads)) == (expected, 1)
    assert words in health.explanation
    assert FAR_TOKEN in heads[0] and FAR_TOKEN not in health.explanation


async def test_a_certificate_must_be_trusted(tmp_path, monkeypatch, request):
    pem = tmp_path / "server.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=far"
    name = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *name, "-keyout", pem, "-out", pem], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    request.addfinalizer(tls_context.cache_clear)
    async with socket_server(agent_relay(None), ssl=context) as address:
        for scheme, protocol in [("wss", "acp"), ("https", "bridge")]:
            health = await probe(f"{scheme}://{address}", protocol)
            assert "CERTIFICATE_VERIFY_FAILED" in health.reason
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        tls_context.cache_clear()
        assert (await probe(f"wss://{address}", "acp")).status == "ok"


async def test_a_web_page_is_not_a_bridge():
    async def respond(*_):
        return "200 OK", "Content-Type: text/html\r\n", b"<html>"

    async with http_server(respond) as address:
        health = await probe(f"http://{address}", "bridge")
    assert "did not answer in its protocol" in health.reason


@pytest.mark.parametrize("protocol", ["acp", "codex", "bridge"])
async def test_secrets_are_masked_in_what_the_other_side_says(protocol):
    async def tattle(websocket):
        request = json.loads(await websocket.recv())
        said = f"no {websocket.request.headers['Authorization']} at {websocket.request.path}"
        await websocket.send(
            json.dumps({"id": request["id"], "error": {"code": 1, "message": said}})
        )
        await websocket.wait_closed()

    async with socket_server(tattle) as address:
        health = await probe(f"ws://{address}/?key=s3cret-key", protocol)
    assert "no Bearer *** at /" in health.reason
    assert "s3cret" not in health.reason


@pytest.mark.parametrize("protocol", ["acp", "codex", "bridge"])
async def test_a_provider_that_never_answers_times_out(start_near, bridges, protocol):
    async def deaf(websocket):
        await websocket.wait_closed()

    address = await bridges.enter_async_context(socket_server(deaf))
    near, socket = await start_near(
        f"ws://{address}", protocol=protocol, runtime={"start_timeout": 0.2}
    )
    assert "not ready in 0.2 s (runtime.start_timeout)" in near.health["reason"]
    turn = await asyncio.wait_for(socket.turn("hi", provider="far"), 30)
    assert (turn["status"], turn["code"]) == ("unavailable", "PROVIDER_UNAVAILABLE")
