"""The nginx block of docs/deploy.md, run by a real nginx."""

import asyncio
import json
import os
import re
import socket as sockets
import ssl
from pathlib import Path

import httpx
import pytest

from tests.operations.certificates import Authority
from tests.support.harness import REPOSITORY
from tests.support.rpc import eventually, request, sse_messages
from tests.support.scripted_agent import script

pytestmark = pytest.mark.real

UNTIL_GO = "say('before '); wait_for('go'); say('after'); Path('out.txt').write_text('made')"


def configuration(directory, replacements):
    [block] = re.findall(r"```nginx\n(.*?)```", (REPOSITORY / "docs/deploy.md").read_text(), re.S)
    for documented, actual in replacements.items():
        assert documented in block
        block = block.replace(documented, str(actual))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {directory}/{kind};" for kind in kinds)
    main = f"daemon off; master_process off; pid {directory}/nginx.pid; events {{}}"
    if os.geteuid() == 0:
        # Only root's nginx looks up a user, and its default need not exist.
        main += " user root;"
    return f"{main} http {{ access_log off; {paths}\n{block} }}"


@pytest.fixture(params=["keeps the prefix", "strips it"])
async def proxied(request, start_bridge, tmp_path):
    with sockets.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    bridge = await start_bridge(public_url=f"https://localhost:{port}/bridge")
    bridge.public, bridge.authority = f"https://localhost:{port}/bridge", Authority(tmp_path)
    tls = bridge.authority.issue("localhost")
    replacements = {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/bridge/fullchain.pem": tls["cert"],
        "/etc/ssl/bridge/key.pem": tls["key"],
        "http://127.0.0.1:8787": bridge.url + "/" * (request.param == "strips it"),
    }
    (tmp_path / "nginx.conf").write_text(configuration(tmp_path, replacements))
    program = Path(os.environ["ACP_BRIDGE_TOOLS"], "nginx", "bin", "nginx")
    nginx = await asyncio.create_subprocess_exec(
        program, "-e", "stderr", "-c", tmp_path / "nginx.conf"
    )
    try:
        await eventually(lambda: (tmp_path / "nginx.pid").exists() or nginx.returncode is not None)
        assert nginx.returncode is None
        yield bridge
    finally:
        if nginx.returncode is None:
            nginx.terminate()
        await nginx.wait()


async def test_everything_works_through_the_documented_block(proxied, shell_of):
    bridge = proxied
    trust = ssl.create_default_context(cafile=bridge.authority.file)
    origin = bridge.public.removesuffix("/bridge")
    headers = bridge.headers() | {"Origin": origin}
    async with httpx.AsyncClient(
        verify=trust, trust_env=False, headers=headers, timeout=60
    ) as http:
        page = await http.get(bridge.public, headers={"Accept": "text/html"}, follow_redirects=True)
        assert (page.status_code, str(page.url)) == (200, f"{bridge.public}/")

        # The turn ends only once its first words have come through, so nothing may buffer them.
        params = {"taskPrompt": script(UNTIL_GO), "workingDirectory": str(bridge.work)}
        call = request("session.start", params | {"provider": "scripted"})
        accept, body = {"Accept": "text/event-stream"}, ""
        async with http.stream(
            "POST", f"{bridge.public}/acp/rpc", json=call, headers=accept
        ) as sse:
            async for text in sse.aiter_text():
                body += text
                if '"delta":"before "' in body:
                    (bridge.work / "go").touch()
        turn = sse_messages(body)[-2]["result"]
        assert turn["output"] == "before after"
        [artifact] = [each for each in turn["artifacts"] if each["relativePath"] == "out.txt"]
        assert (await http.get(origin + artifact["downloadUrl"])).text == "made"

        large = json.dumps(request("health")) + " " * 5_000_000
        assert "result" in (await http.post(f"{bridge.public}/acp/rpc", content=large)).json()

    trusting = {"SSL_CERT_FILE": str(bridge.authority.file)}
    remote = shell_of(bridge, BRIDGE_URL=bridge.public, **trusting)
    assert (await remote.run("run", "hi")).stdout.text == "echo: hi"
    greeting = json.dumps(request("initialize", {"protocolVersion": 1})).encode()
    assert "protocolVersion" in (await remote.run("stdio", stdin=greeting)).stdout.text
    findings = json.loads((await shell_of(bridge, **trusting).run("doctor", "--json")).stdout.text)
    assert [each["level"] for each in findings if each["subject"] == "public_url"] == ["ok"]
