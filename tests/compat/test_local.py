import json
import os
import platform

import pytest

from catalog.providers import build_providers
from compat.presets import PRESETS
from compat.process.child import Launch
from compat.provider import ProviderError
from contract.errors import SetupError
from contract.settings import ProviderSettings, Settings
from tests.compat.conftest import cell_in, message
from tests.support.agents import write_files, write_program
from tests.support.harness import scripted

REFUSING = """
def refuse(_): raise RpcError(-32000, "Authentication required")
HANDLERS["session/new"] = refuse
"""


def test_providers_come_in_routing_order(tmp_path):
    own = {"mine": ProviderSettings(["x"]), "gemini": ProviderSettings(enabled=False)}
    providers = build_providers(Settings(providers=own), tmp_path, {})
    assert [p.id for p in providers] == ["codex", "opencode", "hermes", "claude", "mine", "demo"]
    assert [p.id for p in providers if not p.metadata.automatic] == ["demo"]
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_provider_needs_a_command(tmp_path):
    with pytest.raises(SetupError, match=r"providers\.codx\.command"):
        build_providers(Settings(providers={"codx": ProviderSettings()}), tmp_path, {})


async def test_a_working_agent_reports_its_models(make_provider):
    health = await make_provider().probe()
    assert (health.status, health.models) == ("ok", ("one", "two"))


@pytest.mark.parametrize(
    ("own", "status", "words"),
    [
        ({"command": ["no-such-agent"]}, "missing", "no program no-such-agent"),
        (scripted("sys.exit('cannot cope')"), "broken", "code 1. Its last output: cannot cope"),
        (scripted("HANDLERS['initialize'] = lambda _: {'protocolVersion': 9}"), "broken", "9"),
        (scripted("HANDLERS['session/new'] = lambda _: {}"), "broken", "no id"),
        (scripted(env={"A=B": "1"}), "broken", "environment"),
        (scripted(REFUSING), "unauthenticated", "not logged in"),
    ],
)
async def test_a_probe_says_why_and_what_to_do(make_provider, own, status, words):
    health = await make_provider(own=own).probe()
    assert health.status == status
    assert words in health.reason
    assert health.remedy


async def test_a_start_has_a_time_limit(make_provider):
    provider = make_provider(own=scripted("sys.stdin.read()"), runtime={"start_timeout": 0.1})
    assert "runtime.start_timeout" in (await provider.probe()).reason


async def test_a_node_that_is_too_old_is_named_as_the_cause(make_provider, tmp_path):
    write_program(tmp_path / "bin/node", '[ "$1" = -p ] && echo "v20.1.0 $0" || exit 1')
    write_program(tmp_path / "bin/codex-acp", "", interpreter="/usr/bin/env node")
    health = await make_provider("codex", environ={"PATH": str(tmp_path / "bin")}).probe()
    assert health.status == "broken"
    assert health.reason == f"codex needs Node 24 or newer, but {tmp_path}/bin/node is v20.1.0."
    assert "acp-bridge agent install codex" in health.remedy


async def test_the_command_is_looked_up_anew_and_an_installed_copy_wins(make_provider, tmp_path):
    provider = make_provider("claude", environ={"PATH": str(tmp_path / "bin")})
    assert (await provider.probe()).remedy == "Run `acp-bridge agent install claude`."
    write_program(tmp_path / "bin/claude-agent-acp", "exit 11")
    assert "code 11" in (await provider.probe()).reason
    write_program(tmp_path / "data/agents/claude/bin/claude-agent-acp", "exit 12")
    assert "code 12" in (await provider.probe()).reason


async def test_a_key_that_the_agents_own_configuration_names_is_passed(make_provider, tmp_path):
    write_files(tmp_path, {".codex/config.toml": 'env_key = "MY_MODEL"\n'})
    own = {"command": ["sh", "-c", 'echo "[$MY_MODEL][$OTHER]" >&2']}
    provider = make_provider("codex", own, environ={"MY_MODEL": "yes", "OTHER": "no"})
    assert "[yes][]" in (await provider.probe()).reason


@pytest.mark.parametrize(
    "files",
    [
        {".opencode/plugins/x.ts": ""},
        {"opencode.json": {"plugin": ["./x.js"]}},
        {".opencode/opencode.jsonc": r'{"\u0070lugins" /* */ : ["x"]}'},
    ],
)
def test_opencode_starts_below_a_project_plugin_only_if_told_to(tmp_path, files):
    write_files(tmp_path, files)
    launch = Launch(["opencode"], {}, tmp_path / "below")
    with pytest.raises(ProviderError, match="plugin code") as refusal:
        PRESETS["opencode"].prepare(launch, cell_in(tmp_path, {}))
    assert refusal.value.only_here
    launch.env["OPENCODE_TRUST_PROJECT_PLUGINS"] = "1"
    PRESETS["opencode"].prepare(launch, cell_in(tmp_path, {}))


def test_the_users_inline_configuration_is_kept(tmp_path):
    launch = Launch(["opencode"], {"OPENCODE_CONFIG_CONTENT": '{"model": "a/b"}'}, tmp_path)
    env = PRESETS["opencode"].prepare(launch, cell_in(tmp_path, {})).env
    assert json.loads(env["OPENCODE_CONFIG_CONTENT"])["model"] == "a/b"


async def test_the_demo_agent_remembers_across_restarts(converse, heard):
    first = await converse("demo")
    outcome = await first.send(message("one two"))
    assert outcome.usage.input_tokens == 2
    assert "run: COMMAND" in "".join(heard.texts)
    await first.close()
    heard.texts.clear()
    second = await converse("demo", resume=first.ref)
    await second.send(message("recall"))
    assert (second.restored, "".join(heard.texts)) == (True, "1. one two")
    assert not (await converse("demo", resume="../unknown")).restored


async def test_the_demo_agent_runs_a_command_only_when_allowed_and_can_be_cancelled(bridge, socket):
    params = {"provider": "demo", "workingDirectory": str(bridge.work)}
    for decision in ("deny", "allow"):
        turn = socket.begin_turn(f"run: touch {decision}", **params)
        await socket.decide(decision)
        await turn
        assert (bridge.work / decision).exists() == (decision == "allow")
    turn = socket.begin_turn("run: sleep 600", permission="full", **params)
    await socket.session_with(waitingOn="tool")
    await socket.call("session.cancel", sessionId="s")
    assert (await turn)["status"] == "cancelled"


def test_only_locks_of_a_dead_opencode_are_released(tmp_path):
    locks = tmp_path / ".local/state/opencode/locks"
    here, no_such_pid = platform.node(), 2**22 + 1
    files = {
        "live.lock/meta.json": {"hostname": here, "pid": os.getpid()},
        "remote.lock/meta.json": {"hostname": f"not-{here}", "pid": no_such_pid},
        "dead.lock/meta.json": {"hostname": here, "pid": no_such_pid},
        "unsigned.lock/heartbeat": "",
    }
    write_files(locks, files)
    cell = cell_in(tmp_path, {"HOME": str(tmp_path)})
    PRESETS["opencode"].prepare(Launch(["opencode"], cell.env, tmp_path), cell)
    assert sorted(lock.stem for lock in locks.iterdir()) == ["live", "remote"]


async def test_discarding_deletes_the_agents_session_and_ends_it(converse, tmp_path):
    setup = """
        offer = {"sessionCapabilities": {"delete": {}}}
        HANDLERS["initialize"] = lambda _: {"protocolVersion": 1, "agentCapabilities": offer}
        HANDLERS["session/delete"] = lambda p: Path("deleted").write_text(p["sessionId"]) and {}
    """
    conversation = await converse(own=scripted(setup))
    await conversation.discard()
    assert (tmp_path / "deleted").read_text() == conversation.ref
    assert not conversation.usable
    await conversation.discard()


async def test_gemini_forgets_one_chat_of_a_directory_and_keeps_the_others(tmp_path):
    project = tmp_path / "home/.gemini/tmp/project"
    chats = {f"chats/session-1-{name}.jsonl": "" for name in ("unused00", "earlier0")}
    write_files(project, chats | {".project_root": str(tmp_path)})
    cell = cell_in(tmp_path, {})
    await PRESETS["gemini"].forget(Launch([], cell.env, tmp_path), cell, "unused00-1234")
    assert [chat.name for chat in (project / "chats").iterdir()] == ["session-1-earlier0.jsonl"]
