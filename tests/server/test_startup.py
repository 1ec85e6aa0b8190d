"""Starting the server, and the ways in which that is refused."""

import asyncio
import json
import sqlite3
import stat
import sys
from contextlib import closing

import pytest

from bridge.config import load_settings
from contract.errors import SetupError
from tests.support.harness import REPOSITORY, scripted


async def serve(bridge, *arguments):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bridge", "serve", *map(str, arguments)),
        env=bridge.environ,
        cwd=REPOSITORY,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    return process.returncode, output.decode()


async def test_the_first_start_makes_a_private_token_that_no_output_shows(spawn_bridge):
    bridge = await spawn_bridge(environ={"BRIDGE_AUTH_TOKEN": None}, providers={"codex": {}})
    token_file = bridge.data_dir / "token"
    bridge.token = token_file.read_text().strip()
    await bridge.post("session.start", sessionId="s", taskPrompt="private words", provider="demo")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (bridge.data_dir, token_file)]
    assert modes == [0o700, 0o600]
    assert f"listening on {bridge.url}" in bridge.stdout()
    assert "Agents:  scripted" in bridge.stdout() and "Missing: codex" in bridge.stdout()
    await bridge.stop()
    for secret in (bridge.token, "private words"):
        assert secret not in bridge.stdout() + bridge.stderr()
    assert bridge.token.encode() not in (bridge.data_dir / "bridge.db").read_bytes()
    (ended,) = [
        e for e in map(json.loads, bridge.stderr().splitlines()) if e["event"] == "turn ended"
    ]
    assert (ended["user"], ended["session"], ended["status"]) == ("owner", "s", "completed")
    await bridge.start()
    assert (await bridge.post("session.get", sessionId="s"))["status"] == "idle"


async def test_a_busy_port_or_a_locked_directory_is_one_clear_line(bridge):
    elsewhere = ["--data-dir", bridge.root / "other"]
    same_store = ["--database", f"sqlite:///{bridge.data_dir}/bridge.db", *elsewhere]
    for arguments, cause in [
        (["--listen", bridge.listen, *elsewhere], f"{bridge.listen}: Address already in use"),
        (["--listen", "127.0.0.1:0"], f"{bridge.data_dir} is locked"),
        (["--listen", "127.0.0.1:0", *same_store], "bridge.db is locked"),
    ]:
        code, output = await serve(bridge, *arguments)
        assert (code, len(output.splitlines())) == (1, 1)
        assert cause in output
    assert (await bridge.post("health"))["status"] == "ok"


async def test_check_validates_and_touches_nothing(bridge):
    unused = bridge.root / "unused"
    arguments = ["--check", "--config", bridge.config_file, "--data-dir", unused]
    assert await serve(bridge, *arguments) == (0, f"{bridge.config_file} is valid.\n")
    bridge.configure(providers={"mine": {}})
    code, output = await serve(bridge, *arguments)
    assert code == 1 and "providers.mine.command" in output
    assert not unused.exists()


async def test_a_store_that_cannot_be_used_is_refused_untouched(bridge):
    await bridge.stop()
    store = bridge.data_dir / "bridge.db"
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    for content, cause in [
        (store.read_bytes(), "newer release"),
        (b"junk" * 999, "not a database"),
    ]:
        store.write_bytes(content)
        with pytest.raises(SetupError, match=cause):
            await bridge.start()
        assert store.read_bytes() == content


async def test_a_probe_that_hangs_delays_nothing(start_bridge):
    hung = scripted("HANDLERS['initialize'] = lambda _: time.sleep(1000)")
    bridge = await start_bridge(providers={"hung": hung})
    summaries = (await bridge.post("acp.capabilities"))["providerProbeSummary"]
    assert {each["providerId"]: each["status"] for each in summaries}["hung"] == "checking"
    assert (await bridge.post("session.start", taskPrompt="hi"))["output"] == "echo: hi"


async def test_a_provider_that_is_down_says_why_and_what_to_do(start_bridge):
    logged_out = """
        def refuse(_): raise RpcError(-32000, 'Authentication required')
        HANDLERS['session/new'] = refuse
    """
    providers = {"scripted": None, "codex": {}, "broken": scripted("sys.exit('no disk')")}
    bridge = await start_bridge(providers=providers | {"locked": scripted(logged_out)})
    found = await bridge.probed()
    statuses = {name: summary["status"] for name, summary in found.items()}
    assert statuses == {
        "codex": "missing",
        "broken": "broken",
        "locked": "unauthenticated",
        "demo": "ok",
    }
    assert "acp-bridge agent install codex" in found["codex"]["remedy"]
    assert "no disk" in found["broken"]["reason"]
    for choice in ({"provider": "codex"}, {}):
        turn = await bridge.post("session.start", taskPrompt="hi", **choice)
        assert (turn["status"], turn["code"]) == ("unavailable", "PROVIDER_UNAVAILABLE")
        assert "agent install codex" in turn["error"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[runtime]\nmax_lives = 2", "`runtime.max_lives` is not known: did you mean `max_live`?"),
        ("[runtime]\nmax_live = 0", "`runtime.max_live` is wrong: expected `int` >= 1"),
        ("[providers.a]\n[providers.b]\ncommand = 'x'", "`providers.b.command` is wrong"),
        ("[providers.a]\nenv = {A = '1', B = 2}", "`providers.a.env.B` is wrong"),
        ("[approvals]\non_timeout = 'allow'", "`approvals.on_timeout` must be one of cancel, deny"),
        ("[providers.My_Agent]\ncommand = ['x']", "`providers.My_Agent`"),
        ("[desktop]\nworkspace = 'x'", "`desktop.workspace`"),
        ("listen = '8787'", "`listen` must be HOST:PORT"),
        ("allowed_origins = ['*']", "`allowed_origins`"),
        ("public_url = 'http://[x'", "`public_url`"),
        ("public_url = 'bridge.example'", "`public_url`"),
        ("\n[runtime", "is not valid TOML"),
    ],
)
def test_a_mistake_in_the_file_names_the_key(tmp_path, text, cause):
    (file := tmp_path / "config.toml").write_text(text)
    with pytest.raises(SetupError) as refusal:
        load_settings(file, {})
    assert cause in str(refusal.value)


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text('\ufeff# café\r\nlisten = "a:1"\r\ndata_dir = "data"\r\n', newline="")
    environ = {"BRIDGE_CONFIG_PATH": str(file)}
    assert load_settings(None, environ).listen == "a:1"
    assert load_settings(None, environ).data_dir == str(tmp_path / "data")
    environ["ACP_LISTEN_ADDR"] = "b:2"
    assert load_settings(None, environ).listen == "b:2"
    assert load_settings(None, environ, listen="c:3").listen == "c:3"
    with pytest.raises(SetupError, match="No such file"):
        load_settings(tmp_path / "missing.toml", {})
