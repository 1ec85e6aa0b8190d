"""OpenCode. Its permission rules are extended so that the last word on any change is "ask"."""

import asyncio
import json
import re
import secrets
import shutil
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
    read_config,
    run_subcommand,
)
from compat.process.stdio import Launch
from compat.provider import ProviderError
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
MAX_CONFIG_BYTES = 1024 * 1024
# A live process writes its name into a lock right after taking it.
LOCK_SIGNING_SECONDS = 0.2


class OpenCode(Preset):
    label = "OpenCode"
    command = ("opencode", "acp")
    package = Package("opencode-ai", "1.19.5", node=20, scripts=True)
    variables = ("OPENCODE_*", *VENDOR_VARIABLES)
    login = "Run `{program} auth login`, or name a model in its configuration."
    modes = {"default": {"mode": "build"}, "plan": {"mode": "plan"}}
    slash_commands = frozenset({"compact", "init"})
    keeps_unanswered_prompts = True
    instruction_files = ("AGENTS.md", "CLAUDE.md")

    def named_variables(self, env: Mapping[str, str]) -> list[str]:
        return re.findall(r"\{env:(\w+)\}", _user_config(env))

    def prepare(self, launch: Launch, state: Path) -> Launch:
        if launch.env.get(TRUST_VARIABLE) != "1" and (plugin := _project_plugin(launch)):
            reason = f"opencode would run the plugin code of {plugin} without asking."
            remedy = f'Use another agent, or set {TRUST_VARIABLE} = "1" in providers.opencode.env.'
            raise ProviderError(Health("broken", reason, remedy), only_here=True)
        _release_dead_locks(launch.env)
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

    async def verify(self, launch: Launch, conversation: AcpConversation) -> None:
        # With no login it falls back on its maker's free models, which nobody chose.
        if all(model.startswith("opencode/") for model in conversation.models):
            logins = home_path(launch.env, "XDG_DATA_HOME", ".local/share") / "opencode/auth.json"
            chosen = await asyncio.to_thread(lambda: _user_config(launch.env) + read_config(logins))
            if not re.search(r'"opencode["/]', chosen) and "OPENCODE_API_KEY" not in launch.env:
                raise AgentFailure(Failure.AUTH_REQUIRED, "It has no model provider")

    def forget(self, launch: Launch, ref: str) -> None:
        run_subcommand(launch, "session", "delete", ref)
        _release_dead_locks(launch.env)

    def classify(self, error: RpcError) -> Failure:
        match error.data:
            case {"errorName": "APIError"}:
                return Failure.MODEL_ERROR
        return super().classify(error)


def _user_config(env: Mapping[str, str]) -> str:
    directory = home_path(env, "XDG_CONFIG_HOME", ".config") / "opencode"
    files = [*directory.glob("opencode.json*"), Path(env.get("OPENCODE_CONFIG", ""))]
    return read_config(*files) + env.get("OPENCODE_CONFIG_CONTENT", "")


def _release_dead_locks(env: Mapping[str, str]) -> None:
    """Stopped while it installs packages, OpenCode leaves a lock that holds up the next start."""
    state = home_path(env, "XDG_STATE_HOME", ".local/state")
    for lock in state.glob("opencode/locks/*.lock"):
        if not (lock / "meta.json").exists():
            time.sleep(LOCK_SIGNING_SECONDS)
        with suppress(OSError, ValueError, LookupError, TypeError):
            owner = json.loads(read_config(lock / "meta.json") or "null")
            here = owner and owner["hostname"] == socket.gethostname()
            if not owner or (here and not psutil.pid_exists(owner["pid"])):
                shutil.rmtree(lock)


def _project_plugin(launch: Launch) -> Path | None:
    """A file that brings in a plugin. OpenCode imports these even with project settings off."""
    home = home_path(launch.env, "HOME", "").resolve()
    for start in {launch.directory, launch.directory.resolve()}:
        for place in (start, *start.parents):
            if place != home:
                for pattern in (".opencode/plugin/*.[jt]s", ".opencode/plugins/*.[jt]s"):
                    if plugin := next(place.glob(pattern), None):
                        return plugin
                configs = (*place.glob("opencode.json*"), *place.glob(".opencode/opencode.json*"))
                if config := next(filter(_names_plugins, configs), None):
                    return config
    return None


def _names_plugins(config: Path) -> bool:
    if config.is_file() and config.stat().st_size > MAX_CONFIG_BYTES:
        return True
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda m: chr(int(m[1], 16)), read_config(config))
    return re.search(r'"plugins?"(?!\s*:\s*\[\s*\])', text) is not None
