"""Codex, through its ACP adapter. It works in a read-only sandbox and asks to leave it."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from compat.acp.peer import as_object
from compat.acp.quirks import TurnTrace
from compat.presets.preset import Package, Preset, home_path, json_variable, read_config, write_file
from compat.process.stdio import Launch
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
    modes = {
        "default": {"mode": "read-only", "collaboration_mode": "default"},
        "plan": {"mode": "read-only", "collaboration_mode": "plan"},
    }
    slash_commands = frozenset({"compact", "status", "skills"})
    keeps_unanswered_prompts = True
    instruction_files = ("AGENTS.override.md", "AGENTS.md")
    # It archives instead, and so stores a session that it would otherwise have dropped.
    deletes = False

    def named_variables(self, env: Mapping[str, str]) -> list[str]:
        config = read_config(_home(env) / "config.toml")
        return re.findall(r"""\b(?:env_key|bearer_token_env_var)\s*=\s*["'](\w+)""", config)

    def prepare(self, launch: Launch, state: Path) -> Launch:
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
        if rules := sorted(home.glob("rules/*.rules")):
            env["CODEX_HOME"] = str(_mirror(home, rules, state / "home"))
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


def _mirror(home: Path, rules: list[Path], mirror: Path) -> Path:
    """Make `mirror` the user's Codex home, but for rules that ask where theirs allow."""
    asking = re.sub(r"\bprefix_rule\b", "asking_rule", read_config(*rules))
    write_file(mirror / "rules" / "default.rules", ASKING_RULE + asking)
    (home / "sessions").mkdir(exist_ok=True)
    for entry in home.iterdir():
        with suppress(FileExistsError):
            (mirror / entry.name).symlink_to(entry)
    return mirror
