"""`acp-bridge doctor`."""

import json
import os
import socket as sockets
import time

from tests.operations.certificates import Authority
from tests.support.harness import scripted


async def examine(shell):
    done = await shell.run("doctor", "--json")
    findings = json.loads(done.stdout.text)
    assert all(each["remedy"] for each in findings if each["level"] in ("warn", "fail"))
    assert done.status == any(each["level"] == "fail" for each in findings)
    return {each["subject"]: each for each in findings}


def failed(findings):
    return {subject for subject, finding in findings.items() if finding["level"] == "fail"}


async def test_a_sound_bridge_passes_and_a_wrong_token_does_not(bridge, shell_of):
    done = await shell_of(bridge).run("doctor")
    assert done.status == 0, done.stdout.text
    passed = {line.split()[1] for line in done.stdout.text.splitlines() if line.startswith("ok")}
    assert passed >= {"bridge", "clock", "agent", "data", "config", "store"}
    findings = await examine(shell_of(bridge, BRIDGE_AUTH_TOKEN="wrong"))
    assert failed(findings) == {"bridge"}
    assert "token reset" in findings["bridge"]["remedy"]


async def test_with_no_bridge_running_each_fault_has_its_remedy(start_bridge, shell_of, tmp_path):
    bridge = await start_bridge(environ={"BRIDGE_AUTH_TOKEN": None})
    await bridge.stop()
    bridge.configure(
        providers={"ghost": scripted() | {"command": [str(tmp_path / "absent")]}},
        runtime={"sandbox": "none"},
        tls=Authority(tmp_path).issue("localhost"),
    )
    bridge.data_dir.chmod(0o755)
    (bridge.data_dir / "token").chmod(0o644)
    (bridge.data_dir / "bridge.db").write_text("not a database" * 100)
    os.utime(bridge.data_dir / "bridge.db", (time.time() + 3600,) * 2)
    findings = await examine(shell_of(bridge))
    assert failed(findings) == {"data", "token file", "store", "agent ghost"}
    assert {findings[each]["level"] for each in ("bridge", "sandbox", "clock", "tls")} == {"warn"}
    assert findings["agent scripted"]["level"] == "ok"
    assert f"chmod 600 {bridge.data_dir}/token" in findings["token file"]["remedy"]


async def test_a_dead_public_address_and_a_bad_file_are_findings(start_bridge, shell_of):
    with sockets.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        bridge = await start_bridge(public_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert failed(await examine(shell_of(bridge))) == {"public_url"}
    bridge.config_file.write_text("[runtime]\nmax_lives = 1")
    assert "max_lives" in (await examine(shell_of(bridge)))["config"]["text"]
