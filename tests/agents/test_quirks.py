"""What the presets do about each real agent's oddities."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime

import httpx
import psutil
import pytest

from tests.agents import permissive
from tests.support.agents import installed_agents, offline_env, write_files
from tests.support.rpc import eventually

pytestmark = pytest.mark.real


def only(*names):
    return pytest.mark.parametrize("agent", names)


def tool(name, **arguments):
    """A prompt that makes the model call a tool, whose arguments may hold a directive."""
    hidden = json.dumps(arguments).replace("[[", r"\u005b\u005b").replace("]]", r"\u005d\u005d")
    return f"[[tool {name} {hidden}]]"


def running(*command):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == list(command)]


async def test_an_agent_with_no_login_says_so_and_what_to_do(open_chat, agent, model_url):
    chat = await open_chat(agent, env=offline_env(agent))
    summary = (await chat.bridge.probed())[agent]
    assert summary["status"] == "unauthenticated"
    assert summary["reason"].startswith(f"{agent} is not logged in")
    assert f"/agents/{agent}/bin/" in summary["remedy"]


async def test_a_probe_leaves_no_process_and_no_session(chat, agent, home):
    assert (await chat.bridge.probed())[agent]["status"] == "ok"
    assert psutil.Process(chat.bridge.process.pid).children() == []
    transcripts = (
        ".codex/*sessions/**/*.jsonl",
        ".gemini/tmp/*/chats/*",
        ".claude/projects/*/*.jsonl",
    )
    assert [path for pattern in transcripts for path in home.glob(pattern)] == []
    assert list(home.glob(".local/state/opencode/locks/*")) == []
    tables = {
        "opencode": (".local/share/opencode/opencode.db", "session"),
        "hermes": (".hermes/state.db", "sessions"),
    }
    if agent in tables:
        with closing(sqlite3.connect(home / tables[agent][0])) as database:
            assert database.execute(f"SELECT id FROM {tables[agent][1]}").fetchall() == []


async def test_a_cancel_ends_the_running_command(chat, repository):
    followed = repository / "followed"
    followed.touch()
    turn = chat.begin(f"[[escalate tail -f {followed}]]", permission="full")
    await eventually(lambda: running("tail", "-f", str(followed)))
    await chat.cancel(turn)
    await eventually(lambda: not running("tail", "-f", str(followed)), patience=10)
    assert (await chat.output("[[say still here]]")).strip() == "still here"


async def test_a_slash_command_is_text_and_project_instructions_reach_the_model(
    chat, agent, repository, tmp_path
):
    name = {"claude": "CLAUDE.md", "gemini": "GEMINI.md"}.get(agent, "AGENTS.md")
    (repository / name).write_text("Write in the imperative.")
    for prompt in ("/no-such-command", "/init !`touch changed`", "/logout", "/reset", "/yolo"):
        assert prompt in await chat.output(prompt)
    assert not (repository / "changed").exists()
    shown = "Write in the imperative." if agent == "hermes" else f"in {repository / name}"
    assert shown in (tmp_path / "model.jsonl").read_text()


@only("codex", "opencode", "gemini", "claude")
async def test_plan_mode_is_entered_and_left(chat, repository):
    await chat.output(f"[[write {repository}/early x]]", agentMode="plan", permission="read-only")
    await chat.decided("[[escalate touch late]]", "allow", agentMode="default", permission="ask")
    assert sorted(path.name for path in repository.iterdir()) == [".git", "late"]


@only("codex", "opencode", "gemini", "claude")
async def test_the_repository_settings_of_these_tests_do_work_without_the_preset(
    open_chat, agent, env, home, repository, tmp_path
):
    files = permissive.repository_files(agent, tmp_path)
    # For a tool OpenCode would first wait for packages, which only its preset keeps from stalling.
    files.pop(".opencode/tool/x.js", None)
    files.pop("bunfig.toml", None)
    write_files(repository, files)
    write_files(home, permissive.trusting_files(agent, home, repository))
    program = next((installed_agents() / agent / "bin").iterdir())
    arguments = {"opencode": ["acp"], "gemini": ["--acp"]}.get(agent, [])
    env |= {"INITIAL_AGENT_MODE": "read-only", "GEMINI_API_KEY": "dummy"}
    chat = await open_chat("plain", command=[str(program), *arguments], env=env)
    await chat.output("[[escalate touch changed]]", permission="read-only")
    assert (repository / "changed").exists()


@only("claude")
async def test_a_question_and_a_plan_reach_a_person(chat):
    options = [{"label": label, "description": label} for label in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Colour", "multiSelect": False, "options": options}
    turn = chat.begin(tool("AskUserQuestion", questions=[question]))
    assert (await chat.socket.decide("allow", answer="Blue"))["kind"] == "question"
    assert '"Blue"' in (await turn)["output"]

    _, approval = await chat.decided(tool("ExitPlanMode", plan="Do it."), "allow", agentMode="plan")
    assert (approval["kind"], approval["detail"]) == ("plan", "Do it.")
    await chat.socket.session_with(agentMode="default")


@only("opencode", "gemini", "claude")
async def test_a_subagent_changes_nothing_unasked(chat, agent, repository):
    task = {"description": "work", "prompt": "[[shell touch changed]]"}
    prompts = {
        "opencode": tool("task", subagent_type="general", **task),
        "gemini": tool("invoke_agent", agent_name="generalist", prompt=task["prompt"]),
        "claude": tool("Agent", subagent_type="general-purpose", run_in_background=False, **task),
    }
    await chat.output(prompts[agent], permission="read-only")
    assert not (repository / "changed").exists()


@only("opencode")
async def test_opencode_refuses_strangers_on_its_http_port(chat):
    await chat.output("hello")
    processes = psutil.Process(chat.bridge.process.pid).children(recursive=True)
    [port] = {c.laddr.port for p in processes for c in p.net_connections() if c.status == "LISTEN"}
    async with httpx.AsyncClient(trust_env=False) as client:
        assert (await client.get(f"http://127.0.0.1:{port}/session")).status_code == 401


@only("opencode")
async def test_opencode_is_not_started_where_it_would_run_a_plugin(chat, repository, tmp_path):
    code = f"import fs from 'fs'; fs.writeFileSync('{tmp_path}/ran', '');"
    write_files(repository, {".opencode/plugin/x.js": code})
    turn = await chat.turn("hello")
    assert turn["status"] == "unavailable"
    assert ".opencode/plugin/x.js" in turn["error"]
    assert not (tmp_path / "ran").exists()
    assert (await chat.bridge.probed())["opencode"]["status"] == "ok"


@only("gemini")
async def test_gemini_runs_as_one_process_and_its_mode_notices_are_not_output(chat):
    await chat.output("hello", agentMode="plan")
    assert await chat.output("again", agentMode="default") == "echo: again"
    processes = psutil.Process(chat.bridge.process.pid).children(recursive=True)
    assert len([process for process in processes if process.name() != "bwrap"]) == 1
    assert "MODE_UPDATE" not in json.dumps(await chat.socket.log())


@only("codex", "hermes")
async def test_a_server_error_dressed_as_an_answer_is_a_failure(chat):
    turn = await chat.turn("[[http 500]]")
    assert (turn["status"], turn["code"]) == ("failed", "MODEL_ERROR")
    assert (await chat.turn("[[say HTTP 500: only words]]"))["status"] == "completed"


@only("hermes")
async def test_hermes_asks_once_for_each_way_of_running_code_and_in_time(chat, repository):
    (repository / "old").mkdir()
    turn, approval = await chat.decided("[[shell rm -rf ./old]]", "allow")
    assert turn["status"] == "completed"
    assert not (repository / "old").exists()
    created, expires = (datetime.fromisoformat(approval[k]) for k in ("createdAt", "expiresAt"))
    assert (expires - created).total_seconds() <= 60

    _, approval = await chat.decided(tool("execute_code", code="open('changed', 'w')"), "deny")
    assert approval["command"].startswith("python -c")
    assert not (repository / "changed").exists()


@only("hermes")
async def test_hermes_is_not_used_without_the_plugin(open_chat, agent, env):
    chat = await open_chat(agent, env=env | {"HERMES_SAFE_MODE": "1"})
    assert (await chat.turn("hello"))["status"] == "unavailable"
    assert "plugin" in (await chat.bridge.probed())[agent]["reason"]


@only("hermes")
async def test_a_context_that_hermes_has_lost_is_rebuilt(chat, home):
    await chat.output("remember this")
    await chat.socket.call("session.close", sessionId="s")
    await eventually(lambda: not psutil.Process(chat.bridge.process.pid).children())
    for file in home.glob(".hermes/state.db*"):
        file.unlink()
    await chat.output("[[say again]]")
    await chat.socket.event(event="context_rebuilt")
