"""Claude Code, through its ACP adapter. It reads the user's settings and not the repository's."""

import re

from compat.acp.conversation import AcpConversation
from compat.acp.peer import AUTH_REQUIRED, AgentFailure, RpcError
from compat.presets.preset import Package, Preset
from compat.process.child import Launch
from compat.sandbox.cell import Cell
from contract.turns import Failure
from contract.wire import Json

# An `ask` rule beats any `allow` rule, and leaves `deny` rules in force.
ASKING_TOOLS = [
    *("Bash", "PowerShell", "Monitor", "Edit", "Write", "NotebookEdit", "WebFetch", "mcp__*"),
    *("EnterWorktree", "ExitWorktree", "CronCreate", "RemoteTrigger"),
]
OPTIONS = {
    "settingSources": ["user"],
    "allowDangerouslySkipPermissions": False,
    "settings": {
        "permissions": {"ask": ASKING_TOOLS},
        "sandbox": {"autoAllowBashIfSandboxed": False},
        # A hook can answer a permission request, and a skill can run commands as it loads.
        "disableAllHooks": True,
        "disableSkillShellExecution": True,
    },
}


class Claude(Preset):
    label = "Claude"
    command = ("claude-agent-acp",)
    package = Package("@agentclientprotocol/claude-agent-acp", "0.117.1", node=22)
    variables = (
        *("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*"),
        *("CLAUDE_CODE_MAX_*", "CLAUDE_CODE_DISABLE_*", "CLAUDE_CODE_EXECUTABLE"),
        *("DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER"),
    )
    login = "Run `{program} --cli auth login`, or set ANTHROPIC_API_KEY."
    login_arguments = ("--cli", "auth", "login")
    modes = {"default": {"mode": "default"}, "plan": {"mode": "plan"}}
    unlisted_models = re.compile(r"\S*claude-\S+|opus|sonnet|haiku")
    slash_commands = frozenset({"compact", "context", "init"})
    keeps_unanswered_prompts = True
    instruction_files = ("CLAUDE.md", ".claude/CLAUDE.md")

    def session_params(self) -> Json:
        return {"_meta": {"claudeCode": {"options": OPTIONS}}}

    async def verify(self, launch: Launch, cell: Cell, conversation: AcpConversation) -> None:
        # Without a login it opens a session all the same, and fails the first prompt.
        status = conversation.notices.get("auth/status_update")
        if (status or await conversation.query("auth/status")).get("state") == "unauthenticated":
            raise AgentFailure(Failure.AUTH_REQUIRED, "It has no account or key")

    def classify(self, error: RpcError) -> Failure:
        match error.data:
            case {"errorKind": _} if error.code != AUTH_REQUIRED:
                return Failure.MODEL_ERROR
        return super().classify(error)
