"""Gemini CLI. It is told not to trust the directory, and given a policy that outranks others."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

from compat.acp.peer import RpcError
from compat.acp.tools import text_of
from compat.presets.preset import Package, Preset, home_path, write_file
from compat.process.child import Launch
from compat.process.environment import inherit
from compat.sandbox.cell import Cell
from contract.turns import Failure
from contract.wire import Json

POLICY = """\
[[rule]]
toolName = ["run_shell_command", "write_file", "replace", "web_fetch", "mcp_*", "discovered_tool_*"]
decision = "ask_user"
priority = 900
modes = ["default", "autoEdit", "yolo"]

[[rule]]
toolName = ["write_file", "replace", "web_fetch", "mcp_*"]
decision = "ask_user"
priority = 900
modes = ["plan"]

[[rule]]
toolName = ["run_shell_command", "discovered_tool_*"]
decision = "deny"
priority = 900
modes = ["plan"]
"""

_MODE_NOTICE = re.compile(r"\[MODE_UPDATE\] (default|plan|autoEdit|yolo)")
_ASSIGNMENT = re.compile(r"""^\s*(?:export\s+)?(\w+)\s*=\s*["']?([^\s"']*)""", re.MULTILINE)


class Gemini(Preset):
    label = "Gemini"
    command = ("gemini", "--acp")
    package = Package("@google/gemini-cli", "0.72.0", node=20)
    variables = (
        *("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_*"),
        *("GOOGLE_GENAI_*", "GOOGLE_*_BASE_URL"),
    )
    login = "Run `{program}` once and sign in, or set GEMINI_API_KEY."
    login_arguments = ()
    modes = {"default": {"mode": "default"}, "plan": {"mode": "plan"}}
    unlisted_models = re.compile(r"gemini-\S+")
    slash_commands = frozenset({"about", "help"})
    keeps_unanswered_prompts = True
    instruction_files = ("GEMINI.md",)

    def prepare(self, launch: Launch, cell: Cell) -> Launch:
        policy = cell.state / "ask.toml"
        write_file(policy, POLICY)
        # Where it has no trust it skips the user's own `.env`, the usual place for a key.
        saved = dict(_ASSIGNMENT.findall(cell.read(_home(launch.env) / ".env")))
        env = {"GEMINI_CLI_TRUST_WORKSPACE": "false", "GEMINI_RESTRICTED_MODE": "true"}
        env["GEMINI_CLI_NO_RELAUNCH"] = "true"
        return replace(
            launch,
            command=[*launch.command, f"--admin-policy={policy}"],
            env=inherit(saved, self.variables) | launch.env | env,
        )

    async def forget(self, launch: Launch, cell: Cell, ref: str) -> None:
        # Each start also leaves an empty chat under an id that it never tells. That one can be
        # told from a live session's only in the probe's directory, where there is no other.
        probing = launch.directory.is_relative_to(cell.state)

        def remove_chats() -> None:
            for marker in _home(launch.env).glob("tmp/*/.project_root"):
                if cell.read(marker).strip() == str(launch.directory.resolve()):
                    for chat in marker.parent.glob("chats/session-*"):
                        if probing or chat.stem.endswith(f"-{ref[:8]}"):
                            cell.remove(chat)

        await asyncio.to_thread(remove_chats)

    def read_text(self, text: str) -> tuple[str, list[Json]]:
        modes = _MODE_NOTICE.findall(text)
        updates = [{"sessionUpdate": "current_mode_update", "currentModeId": m} for m in modes]
        return _MODE_NOTICE.sub("", text), updates

    def standard_call(self, call: Json) -> Json:
        if str(call.get("toolCallId")).startswith(("enter_plan_mode", "exit_plan_mode")):
            return call | {"kind": "switch_mode"}
        if call.get("kind") == "execute" and call.get("status") in ("pending", "in_progress"):
            raw = {"command": call.get("title"), "description": text_of(call)}
            return {"rawInput": raw} | call | {"content": None}
        return call

    def classify(self, error: RpcError) -> Failure:
        # The code of a model's error is its HTTP status.
        if error.code == HTTPStatus.UNAUTHORIZED:
            return Failure.AUTH_REQUIRED
        return Failure.MODEL_ERROR if error.code > 0 else super().classify(error)


def _home(env: Mapping[str, str]) -> Path:
    return home_path(env, "GEMINI_CLI_HOME", "") / ".gemini"
