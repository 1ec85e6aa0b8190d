"""OpenCode. Its permission rules are extended so that the last word on any change is "ask"."""

import asyncio
import json
import re
import secrets
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from compat.acp.conversation import AcpConversation
from compat.acp.peer import AgentFailure, RpcError, as_object
from compat.presets.preset import (
    VENDOR_VARIABLES,
    Package,
    Preset,
    home_path,
    json_variable,
    run_subcommand,
)
from compat.process.child import Launch
from compat.provider import ProviderError
from compat.sandbox.cell import MAX_CONFIG_BYTES, Cell
from contract.providers import Health
from contract.turns import Failure
from contract.wire import Json

# The last rule that matches wins, and merging leaves a key where the user's file has it. So these
# are patterns that nobody writes, which go to the end. `*_*` covers the tools of MCP servers.
ASK: Json = dict.fromkeys(("bash**", "edit**", "webfetch**", "**_**"), "ask")
# A subagent's requests never reach the client, and a user's own may be allowed anything.
ASK["task**"] = "deny"
AGENTS = {"build": ASK, "plan": ASK | {"edit**": "deny"}}

TRUST_VARIABLE = "OPENCODE_TRUST_PROJECT_PLUGINS"
# A live process writes its name into a lock right after taking it.
LOCK_SIGNING_SECONDS = 0.2
# It takes the lock for installing packages within this long of its start.
LOCK_TAKING_SECONDS = 30


class OpenCode(Preset):
    label = "OpenCode"
    command = ("opencode", "acp")
    package = Package("opencode-ai", "1.19.5", node=20, scripts=True)
    variables = ("OPENCODE_*", *VENDOR_VARIABLES)
    login = "Run `{program} auth login`, or name a model in its configuration."
    login_arguments = ("auth", "login")
    modes = {"default": {"mode": "build"}, "plan": {"mode": "plan"}}
    slash_commands = frozenset({"compact", "init"})
    keeps_unanswered_prompts = True
    instruction_files = ("AGENTS.md", "CLAUDE.md")

    def named_variables(self, cell: Cell) -> list[str]:
        return re.findall(r"\{env:(\w+)\}", _user_config(cell.env, cell))

    def prepare(self, launch: Launch, cell: Cell) -> Launch:
        if launch.env.get(TRUST_VARIABLE) != "1" and (plugin := _project_plugin(launch, cell)):
            reason = f"opencode would run the plugin code of {plugin} without asking."
            remedy = f'Use another agent, or set {TRUST_VARIABLE} = "1" in providers.opencode.env.'
            raise ProviderError(Health("broken", reason, remedy), only_here=True)
        _release_dead_locks(cell)
        config = json_variable(launch.env, "OPENCODE_CONFIG_CONTENT")
        agents = config["agent"] = as_object(config.get("agent"))
        for name, rules in AGENTS.items():
            agent = agents[name] = as_object(agents.get(name))
            agent["permission"] = as_object(agent.get("permission")) | rules
        # Language servers and formatters are programs from the repository, run unasked.
        config |= {"lsp": False, "formatter": False}
        env = {
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            # It also serves HTTP on loopback, where anyone could otherwise answer its requests.
            "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(),
        }
        return replace(launch, env=launch.env | env)

    async def verify(self, launch: Launch, cell: Cell, conversation: AcpConversation) -> None:
        # With no login it falls back on its maker's free models, which nobody chose.
        if all(model.startswith("opencode/") for model in conversation.models):
            logins = home_path(launch.env, "XDG_DATA_HOME", ".local/share") / "opencode/auth.json"
            chosen = await asyncio.to_thread(
                lambda: _user_config(launch.env, cell) + cell.read(logins)
            )
            if not re.search(r'"opencode["/]', chosen) and "OPENCODE_API_KEY" not in launch.env:
                raise AgentFailure(Failure.AUTH_REQUIRED, "It has no model provider")

    async def forget(self, launch: Launch, cell: Cell, ref: str) -> None:
        await run_subcommand(launch, cell, "session", "delete", ref)
        await asyncio.to_thread(_release_dead_locks, cell)

    def classify(self, error: RpcError) -> Failure:
        match error.data:
            case {"errorName": "APIError"}:
                return Failure.MODEL_ERROR
        return super().classify(error)


def _user_config(env: Mapping[str, str], cell: Cell) -> str:
    directory = home_path(env, "XDG_CONFIG_HOME", ".config") / "opencode"
    files = [*directory.glob("opencode.json*"), Path(env.get("OPENCODE_CONFIG", ""))]
    return cell.read(*files) + env.get("OPENCODE_CONFIG_CONTENT", "")


def _release_dead_locks(cell: Cell) -> None:
    """Stopped while it installs packages, OpenCode leaves a lock that holds up the next start."""
    state = home_path(cell.env, "XDG_STATE_HOME", ".local/state")
    locks = list(state.glob("opencode/locks/*.lock"))
    if not all((lock / "meta.json").exists() for lock in locks):
        time.sleep(LOCK_SIGNING_SECONDS)
    for lock in locks:
        with suppress(OSError, ValueError, LookupError, TypeError):
            owner = json.loads(cell.read(lock / "meta.json") or "null")
            here = owner and owner["hostname"] == socket.gethostname()
            if not owner or (here and not _is_held(owner["pid"], lock / "meta.json", cell)):
                cell.remove(lock)


def _is_held(pid: int, signature: Path, cell: Cell) -> bool:
    """In a sandbox every agent has the same pid, so there it is known by its home and its start."""
    taken = signature.stat().st_mtime
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            # Start times are counted from a boot time that is known to the second.
            age = taken - process.create_time() + 1
            if age < 0 or not process.cmdline():
                continue
            if process.pid == pid:
                return True
            candidate = age < LOCK_TAKING_SECONDS and _inner_pid(process) == pid
            env = process.environ() if candidate else {}
            if "OPENCODE_SERVER_PASSWORD" in env and env.get("HOME") == cell.env.get("HOME"):
                return True
    return False


def _inner_pid(process: psutil.Process) -> int | None:
    status = Path(f"/proc/{process.pid}/status").read_text(errors="replace")
    found = re.search(r"^NSpid:.*\b(\d+)$", status, re.MULTILINE)
    return int(found[1]) if found else None


def _project_plugin(launch: Launch, cell: Cell) -> Path | None:
    """A file that brings in a plugin. OpenCode imports these even with project settings off."""
    home = home_path(launch.env, "HOME", "").resolve()
    for start in {launch.directory, launch.directory.resolve()}:
        for place in (start, *start.parents):
            if place != home and cell.sees(place):
                for pattern in (".opencode/plugin/*.[jt]s", ".opencode/plugins/*.[jt]s"):
                    if plugin := next(place.glob(pattern), None):
                        return plugin
                configs = (*place.glob("opencode.json*"), *place.glob(".opencode/opencode.json*"))
                if config := next((c for c in configs if _names_plugins(c, cell)), None):
                    return config
    return None


def _names_plugins(config: Path, cell: Cell) -> bool:
    if config.is_file() and config.stat().st_size > MAX_CONFIG_BYTES:
        return True
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda m: chr(int(m[1], 16)), cell.read(config))
    return re.search(r'"plugins?"(?!\s*:\s*\[\s*\])', text) is not None
