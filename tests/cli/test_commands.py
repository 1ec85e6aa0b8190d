"""`serve`, `call`, `agent` and `version`, and how any command finds the bridge."""

import json
import socket as sockets

import pytest

from bridge.version import build_info
from tests.cli.programs import Shell
from tests.support.harness import scripted


async def test_version_is_json_with_the_commit(shell):
    printed = json.loads((await shell.run("version")).stdout.text)
    info = build_info()
    assert printed == {"version": info.version, "commit": info.commit, "buildDate": info.build_date}
    assert (await shell.run("--version")).stdout.text.strip() == info.version


async def test_serve_reports_a_mistake_in_one_line(shell, tmp_path):
    (tmp_path / "bad.toml").write_text("[runtime]\nmax_lives = 1")
    done = await shell.run("serve", "--check", "--config", tmp_path / "bad.toml")
    [line] = done.stderr.text.splitlines()
    assert done.status == 1
    assert "max_lives" in line


async def test_call_takes_params_from_stdin_and_prints_only_the_result(shell):
    params = json.dumps({"taskPrompt": "修复", "provider": "scripted"}, ensure_ascii=False)
    done = await shell.run("call", "session.start", "-", stdin=params.encode("utf-8-sig"))
    assert (done.status, json.loads(done.stdout.text)["output"]) == (0, "echo: 修复")


@pytest.mark.parametrize(
    "command",
    [["call", "session.list"], ["run", "hi"], ["agent", "list"], ["session", "list"], ["stdio"]],
)
async def test_client_commands_load_neither_the_server_nor_rich(shell, command):
    done = await shell.run(*command, python_flags=["-X", "importtime"])
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.text.splitlines()}
    assert done.status == 0
    assert "bridge.client" in loaded
    assert not loaded & {"bridge.server", "orchestrator", "compat", "sqlalchemy", "rich"}


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["call", "session.get", "{oops"], 2, "JSON object"),
        (["call", "session.get", "[]"], 2, "JSON object"),
        (["call", "session.get", '{"sessionId": 1}'], 2, "sessionId"),
        (["call", "no.such"], 2, "METHOD_NOT_FOUND"),
        (["call", "session.get", '{"sessionId": "none"}'], 1, "NOT_FOUND"),
        (["agent", "install", "nobody"], 1, "codex"),
    ],
)
async def test_a_mistake_is_one_line_on_stderr(shell, arguments, status, words):
    done = await shell.run(*arguments)
    [line] = done.stderr.text.splitlines()
    assert (done.status, done.stdout.text) == (status, "")
    assert words in line


async def test_a_refused_token_is_exit_5_and_is_not_printed(shell):
    shell.environment["BRIDGE_AUTH_TOKEN"] = "not-the-token"
    done = await shell.run("call", "session.list")
    assert done.status == 5
    assert "refused the token" in done.stderr.text
    assert "not-the-token" not in done.stderr.text


async def test_an_unreachable_bridge_is_exit_5(shell):
    with sockets.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = await shell.run("run", "hi", "--url", f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert done.status == 5
    assert "Cannot reach" in done.stderr.text


async def test_the_data_directory_gives_both_the_address_and_the_token(start_bridge, tmp_path):
    bridge = await start_bridge(environ={"BRIDGE_AUTH_TOKEN": None})
    with Shell(tmp_path, {"HOME": str(tmp_path)}) as shell:
        done = await shell.run("call", "session.list", "--data-dir", bridge.data_dir)
    assert json.loads(done.stdout.text)["sessions"] == []


async def test_agent_list_says_why_an_agent_does_not_work(start_bridge, tmp_path):
    absent = scripted() | {"command": [str(tmp_path / "absent")]}
    bridge = await start_bridge(providers={"ghost": absent})
    probes = await bridge.probed()
    with Shell(tmp_path, bridge.environ) as shell:
        table = (await shell.run("agent", "list")).stdout.text
        listed = json.loads((await shell.run("agent", "list", "--json")).stdout.text)
    rows = {row.split()[0]: row for row in table.splitlines()}
    assert rows["scripted"].split()[1] == "ok"
    assert rows["ghost"].split()[1] == "missing"
    assert probes["ghost"]["remedy"] in rows["ghost"]
    assert [probe["providerId"] for probe in listed] == list(probes)
