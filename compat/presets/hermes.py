"""Hermes. No setting makes it ask before every command, so it is given a plugin that does."""

import json
import re
from dataclasses import replace
from pathlib import Path

from compat.acp.conversation import AcpConversation
from compat.acp.peer import AgentFailure, RpcError
from compat.acp.quirks import TurnTrace
from compat.acp.tools import text_of
from compat.presets import hermes_plugin
from compat.presets.preset import (
    VENDOR_VARIABLES,
    Package,
    Preset,
    home_path,
    run_subcommand,
    write_file,
)
from compat.process.child import Launch
from compat.sandbox.cell import Cell
from contract.turns import Failure
from contract.wire import Json

PLUGIN = "acp-bridge"
_KINDS = {"process": "execute", "web_extract": "fetch", "write_file": "edit"}
_PATCHED_PATH = re.compile(r"^\*\*\*\s*\w+\s+File:(.+)$", re.MULTILINE)
_FAILURE_NOTICE = re.compile(f"{hermes_plugin.FAILED}(.*)", re.DOTALL)


class Hermes(Preset):
    label = "Hermes"
    command = ("hermes", "acp")
    package = Package("hermes-agent[acp,mcp]", "0.19.0")
    variables = ("HERMES_HOME", "HERMES_INFERENCE_*", *VENDOR_VARIABLES)
    login = "Run `{program} model` and choose a provider."
    login_arguments = ("model",)
    modes = {"default": {"mode": "default"}}
    # It denies a request by itself after 60 s. The margin lets the bridge's expiry come first.
    patience = 58
    cumulative_usage = True
    unlisted_models = re.compile(r"\S+:\S+")
    slash_commands = frozenset({"compact", "context", "help", "tools", "version"})
    # Resuming a session that it has lost makes a blank one, and says nothing.
    resumes = False

    def named_variables(self, cell: Cell) -> list[str]:
        config = cell.read(home_path(cell.env, "HERMES_HOME", ".hermes") / "config.yaml")
        return re.findall(r"""(?:\$\{|key_env:\s*["']?)(\w+)""", config)

    def prepare(self, launch: Launch, cell: Cell) -> Launch:
        # Hermes starts in the bridge's directory and takes the plugin for that project's own. So
        # the user's home stays as it is, and no file of the repository is in reach at start-up.
        plugin = cell.state / ".hermes" / "plugins" / PLUGIN
        write_file(plugin / "plugin.yaml", f"name: {PLUGIN}\n")
        write_file(plugin / "__init__.py", Path(hermes_plugin.__file__).read_text())
        managed = cell.state / "managed"
        write_file(
            managed / "config.yaml", json.dumps({"plugins": {"enabled": [PLUGIN], "disabled": []}})
        )
        env = {"HERMES_ENABLE_PROJECT_PLUGINS": "1", "HERMES_MANAGED_DIR": str(managed)}
        env["TERMINAL_CWD"] = str(launch.directory)
        return replace(launch, env=launch.env | env, directory=cell.state)

    async def verify(self, launch: Launch, cell: Cell, conversation: AcpConversation) -> None:
        if hermes_plugin.READY not in conversation.notices:
            raise AgentFailure(Failure.AGENT_ERROR, "It did not load the plugin that makes it ask.")

    async def forget(self, launch: Launch, cell: Cell, ref: str) -> None:
        await run_subcommand(launch, cell, "sessions", "delete", "--yes", ref)

    def confirms_reload(self, reply: Json) -> bool:
        return "modes" in reply

    def read_text(self, text: str) -> tuple[str, list[Json]]:
        return _FAILURE_NOTICE.sub("", text), [{"failed": f} for f in _FAILURE_NOTICE.findall(text)]

    def failure_in(self, update: Json) -> str | None:
        return str(update["failed"]) if "failed" in update else None

    def standard_call(self, call: Json) -> Json:
        if call.get("kind") == "execute" and (text := text_of(call)).startswith("$ "):
            return call | {"rawInput": {"command": text.removeprefix("$ ")}, "content": None}
        return call

    def requested_call(self, call: Json, open_calls: list[Json]) -> Json:
        match call.get("rawInput"):
            case {"description": hermes_plugin.REQUEST, "command": str(request)}:
                return call | _plugin_call(**json.loads(request))
            case {"arguments": dict(arguments)}:
                # An edit's request has an id of its own, and the edit never gets a final status.
                edits = [edit for edit in open_calls if edit.get("kind") == "edit"]
                call_id = (edits[-1] if edits else call).get("toolCallId")
                patched = _PATCHED_PATH.findall(str(arguments.get("patch")))
                locations = [
                    {"path": path.strip()} for pair in patched for path in pair.split("->")
                ]
                return call | {"toolCallId": call_id, "rawInput": arguments, "locations": locations}
        return call

    def classify(self, error: RpcError) -> Failure:
        if "No LLM provider configured" in error.explanation:
            return Failure.AUTH_REQUIRED
        return super().classify(error)

    def needs_restart(self, turn: TurnTrace) -> bool:
        # A cancel that lands as the turn ends is held against the next one.
        return turn.interrupted


def _plugin_call(tool: str, arguments: Json) -> Json:
    if tool == "execute_code":
        arguments = {"command": ["python", "-c", arguments.get("code")]}
    title = arguments.get("command") if tool == "terminal" else tool
    return {"title": title, "kind": _KINDS.get(tool, "other"), "rawInput": arguments, "content": []}
