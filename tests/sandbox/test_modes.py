"""What holds with bubblewrap, with a wrapper and with neither."""

import asyncio
import os
import shutil
import subprocess
import sys

import psutil
import pytest

from compat.provider import ProviderError
from compat.sandbox import bubblewrap
from contract.errors import SetupError
from tests.sandbox.conftest import Machine, attempts
from tests.support.agents import write_files, write_program
from tests.support.harness import REPOSITORY, scripted
from tests.support.rpc import eventually
from tests.support.scripted_agent import script

NEEDS_LOGIN = """
def new(_):
    if not Path("~/login").expanduser().exists():
        raise RpcError(-32000, "Authentication required")
    return {"sessionId": "s"}
HANDLERS["session/new"] = new
"""


@pytest.fixture
def broken_bubblewrap(tmp_path, monkeypatch):
    write_program(tmp_path / "bin/bwrap", "echo 'bwrap: No permissions' >&2; exit 1")
    monkeypatch.setattr(bubblewrap, "SYSTEM_PATH", str(tmp_path / "bin"))


@pytest.mark.usefixtures("broken_bubblewrap")
async def test_without_bubblewrap_only_the_owners_agents_run(start_bridge):
    bridge = await start_bridge(runtime={"sandbox": "auto"})
    assert "not confined" in bridge.core.confinement.description
    alice = await bridge.connect(await bridge.add_user("alice"))
    turn = await alice.turn("hello")
    assert turn["status"] == "unavailable"
    assert "No permissions" in turn["error"]
    assert "runtime.wrapper" in turn["error"]
    assert (await bridge.probed())["scripted"]["status"] == "ok"
    assert (await (await bridge.connect()).turn("hello"))["output"] == "echo: hello"


@pytest.mark.usefixtures("broken_bubblewrap")
@pytest.mark.parametrize(
    ("runtime", "words"),
    [
        ({"sandbox": "bubblewrap"}, "No permissions"),
        ({"wrapper": ["no-such-wrapper"]}, "no program no-such-wrapper"),
        ({"sandbox": "bubblewrap", "wrapper": ["env"]}, "cannot go with"),
    ],
)
def test_a_confinement_that_cannot_be_had_stops_the_start(tmp_path, runtime, words):
    with pytest.raises(SetupError, match=words):
        Machine(tmp_path, runtime=runtime)


@pytest.mark.usefixtures("broken_bubblewrap")
async def test_a_wrapper_goes_before_agents_and_commands(start_bridge, tmp_path):
    runtime = {"sandbox": "auto", "wrapper": ["env", "WRAPPED=yes"]}
    bridge = await start_bridge(runtime=runtime)
    alice = await bridge.connect(await bridge.add_user("alice"))
    assert await attempts(alice, {"seen": "os.environ['WRAPPED']"}) == {"seen": "yes"}
    machine = Machine(tmp_path / "other", runtime=runtime)
    assert (await machine.run("echo $WRAPPED", "alice")).stdout == b"yes\n"


async def test_another_user_gets_a_home_an_identity_and_only_the_keys_that_are_passed(
    start_bridge, sandbox, tmp_path
):
    write_files(tmp_path, {"data/homes/alice/.codex/config.toml": 'env_key = "NAMED"'})
    environ = dict.fromkeys(("OPENAI_API_KEY", "NAMED", "PASSED", "TEAM", "HOOK"), "value")
    environ |= {"XDG_CONFIG_HOME": str(tmp_path / "home"), "HTTPS_PROXY": "http://me:pw@localhost"}
    workspace = {"path": tmp_path / "work", "users": ["alice"], "pass_env": ["TEAM", "HOOK"]}
    codex = scripted(
        "MODES['availableModes'] = [{'id': 'read-only'}]; Path('env').write_text(str(os.environ))",
        pass_env=["PASSED", "HOOK"],
    )
    bridge = await start_bridge(
        runtime=sandbox,
        environ=environ,
        providers={"codex": codex, "scripted": scripted()},
        workspaces={"w": workspace},
        gateways={"g": {"url": "ws://127.0.0.1:1", "token_env": "HOOK"}},
    )
    alice = await bridge.connect(await bridge.add_user("alice"))
    await alice.turn("hello", "c", "codex", workingDirectory=str(bridge.work))
    seen = (bridge.work / "env").read_text()
    assert [name for name in (*environ, "BRIDGE_") if f"'{name}" in seen] == ["PASSED", "TEAM"]

    git = "subprocess.getoutput('git var GIT_AUTHOR_IDENT').rsplit(maxsplit=2)[0]"
    assert await attempts(alice, {"home": "Path.home()", "git": git}) == {
        "home": f"{bridge.data_dir}/homes/alice",
        "git": "alice <alice@acp-bridge.invalid>",
    }


async def test_a_workspaces_mcp_servers_reach_a_new_and_a_reloaded_session(start_bridge, tmp_path):
    server = {"command": ["cat", "-u"], "env": {"B": "2"}}
    workspace = {"path": tmp_path / "work", "env": {"A": "1"}, "mcp": {"docs": server}}
    bridge = await start_bridge(workspaces={"w": workspace}, runtime={"warm": 0})
    await bridge.probed()
    socket = await bridge.connect()
    await socket.turn("one", workingDirectory=str(bridge.work))
    await socket.call("session.close", sessionId="s")
    await socket.turn("two")
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
    expected = [{"name": "docs", "command": shutil.which("cat"), "args": ["-u"], "env": env}]
    for method in ("session/new", "session/load"):
        assert bridge.received(method)[-1]["params"]["mcpServers"] == expected


async def test_a_login_is_one_users_and_so_is_the_lack_of_one(start_bridge, sandbox, tmp_path):
    command = [tmp_path / "bin/agent", "serve", *scripted(NEEDS_LOGIN)["command"]]
    write_program(
        tmp_path / "bin/agent",
        'for last; do :; done; [ "$last" = sign-in ] && exec cat > ~/login; shift; exec "$@"',
    )
    bridge = await start_bridge(runtime=sandbox, providers={"scripted": {"command": command}})
    assert (await bridge.probed())["scripted"]["status"] == "unauthenticated"

    def log_in(user):
        arguments = ["scripted", "--user", user, "--config", bridge.config_file, "--", "sign-in"]
        command = [sys.executable, "-m", "bridge", "agent", "login", *arguments]
        options = {"env": bridge.environ, "cwd": REPOSITORY, "capture_output": True}
        return subprocess.run(command, input=b"key", **options)

    assert (await asyncio.to_thread(log_in, "../alice")).returncode == 2
    done = await asyncio.to_thread(log_in, "alice")
    assert done.returncode == 0, done.stderr
    assert (bridge.data_dir / "homes/alice/login").read_text() == "key"
    alice = await bridge.connect(await bridge.add_user("alice"))
    assert (await alice.turn("hello"))["output"] == "echo: hello"

    (tmp_path / "home/login").touch()
    assert (await (await bridge.connect()).turn("hello"))["status"] == "completed"
    bob = await bridge.connect(await bridge.add_user("bob"))
    assert "agent login scripted --user bob" in (await bob.turn("hello"))["error"]
    assert (await bridge.probed())["scripted"]["status"] == "ok"


async def test_a_commands_output_is_bounded_and_masked(tmp_path, sandbox):
    machine = Machine(tmp_path, runtime=sandbox, environ={"BRIDGE_AUTH_TOKEN": "t"})
    line = 'cat; seq 20000; echo "$KEY[$BRIDGE_AUTH_TOKEN]" >&2; mktemp >/dev/null && exit 7'
    done = await machine.run(line, "alice", max_bytes=4, env={"KEY": "12345678"})
    assert (done.exit_code, done.stdout, done.overflowed) == (7, b"1\n2\n", True)
    assert done.stderr == "***[]\n"
    assert len(done.tail) == 16 * 1024
    assert "20000\n" in done.tail
    assert not (await machine.run("printf abcd", max_bytes=4)).overflowed


async def test_a_command_leaves_nothing_when_it_ends_or_is_cancelled(tmp_path, sandbox):
    def following():
        wanted = ["tail", "-f", str(machine.work / "file")]
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == wanted]

    machine = Machine(tmp_path, runtime=sandbox)
    line = "touch file; tail -f $PWD/file & until [ -e go ]; do sleep 0.01; done"
    for cancelled in (True, False):
        running = asyncio.create_task(machine.run(line))
        await eventually(following)
        running.cancel() if cancelled else (machine.work / "go").touch()
        await asyncio.wait([running])
        assert following() == []


async def test_a_command_that_cannot_be_passed_is_an_error_of_that_session(tmp_path, sandbox):
    machine = Machine(tmp_path, runtime=sandbox)
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    with pytest.raises(ProviderError, match="character") as refusal:
        await machine.run("true", env={"A": "x\0--bind"})
    assert refusal.value.only_here
    assert len(os.listdir("/dev/fd")) == before  # noqa: PTH208


async def test_the_bridges_token_is_not_in_an_agents_environment(start_bridge, sandbox):
    environ = {"AI_WORKSPACE_AUTH_TOKEN": "further-token"}
    providers = {"scripted": scripted(pass_env=["*"])}
    bridge = await start_bridge(runtime=sandbox, environ=environ, providers=providers)
    turn = await (await bridge.connect()).turn(script("say(str(os.environ))"))
    assert "'PATH'" in turn["output"]
    assert "-token" not in turn["output"]
