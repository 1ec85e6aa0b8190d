"""Codex, through its ACP adapter. It works in a read-only sandbox and asks to leave it."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from compat.acp.peer import as_object
from compat.acp.quirks import TurnTrace
from compat.presets.preset import Package, Preset, home_path, json_variable, write_file
from compat.process.child import Launch
from compat.sandbox.cell import Cell
from compat.sandbox.view import Access
from contract.wire import Json

# A command that an `allow` rule matches runs unasked and outside the sandbox.
ASKING_RULE = """\
def asking_rule(pattern, decision = "allow", **others):
    prefix_rule(pattern, decision = "prompt" if decision == "allow" else decision, **others)
"""


class Codex(Preset):
    label = "Codex"
    command = ("codex-acp",)
    package = Package("@agentclientprotocol/codex-acp", "2.14.1", node=24)
    variables = (
        *("CODEX_HOME", "CODEX_SQLITE_HOME", "CODEX_PATH", "CODEX_CONFIG", "CODEX_CA_CERTIFICATE"),
        *("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_*", "MODEL_PROVIDER"),
    )
    login = "Run `{program} cli login`."
    login_arguments = ("cli", "login")
    modes = {
        "default": {"mode": "read-only", "collaboration_mode": "default"},
        "plan": {"mode": "read-only", "collaboration_mode": "plan"},
    }
    slash_commands = frozenset({"compact", "status", "skills"})
    keeps_unanswered_prompts = True
    instruction_files = ("AGENTS.override.md", "AGENTS.md")
    # It archives instead, and so stores a session that it would otherwise have dropped.
    deletes = False
    state = {"home": Access.WRITE, "home/rules": Access.READ}

    def named_variables(self, cell: Cell) -> list[str]:
        config = cell.read(_home(cell.env) / "config.toml")
        return re.findall(r"""\b(?:env_key|bearer_token_env_var)\s*=\s*["'](\w+)""", config)

    def prepare(self, launch: Launch, cell: Cell) -> Launch:
        config = json_variable(launch.env, "CODEX_CONFIG")
        # Left alone, the adapter trusts the directory, and with it the rules, hooks and servers
        # in any `.codex` from the repository's root down.
        places = {launch.directory, launch.directory.resolve()}
        places |= {parent for place in places for parent in place.parents}
        config["projects"] = {str(place): {"trust_level": "untrusted"} for place in places}
        # A hook can answer a permission request.
        config["features"] = as_object(config.get("features")) | {"hooks": False}
        env = {"CODEX_CONFIG": json.dumps(config), "INITIAL_AGENT_MODE": "read-only"}
        home = _home(launch.env)
        if rules := cell.read(*sorted(home.glob("rules/*.rules"))):
            env["CODEX_HOME"] = str(_mirror(home, rules, cell))
            env["CODEX_SQLITE_HOME"] = launch.env.get("CODEX_SQLITE_HOME", str(home))
        return replace(launch, env=launch.env | env)

    def failure_in(self, update: Json) -> str | None:
        match update:
            case {"_meta": {"codex": {"threadStatus": {"type": "systemError"}}}}:
                return ""
        return None

    def offered_options(self, options: list[Json]) -> list[Json]:
        # This way of allowing hands the turn's further requests to a model.
        return [option for option in options if "auto_review" not in str(option.get("optionId"))]

    def needs_restart(self, turn: TurnTrace) -> bool:
        # A cancel leaves commands running, among them sandboxed ones that were never reported.
        return turn.interrupted


def _home(env: Mapping[str, str]) -> Path:
    return home_path(env, "CODEX_HOME", ".codex").absolute()


def _mirror(home: Path, rules: str, cell: Cell) -> Path:
    """A mirror of the user's Codex home, but for rules that ask where theirs allow."""
    mirror = cell.state / "home"
    asking = re.sub(r"\bprefix_rule\b", "asking_rule", rules)
    write_file(mirror / "rules" / "default.rules", ASKING_RULE + asking)
    with cell.directory(home) as opened:
        with suppress(FileExistsError):
            os.mkdir("sessions", dir_fd=opened)
        names = os.listdir(opened)  # noqa: PTH208 (a descriptor)
    for name in names:
        with suppress(FileExistsError):
            (mirror / name).symlink_to(home / name)
    return mirror
