"""The names under which agents keep settings in a working directory.

Whoever can write these can change what an agent runs the next time that someone starts it there.
"""

AGENT_CONFIG_NAMES = frozenset(
    {
        ".agents",
        ".claude",
        ".claude.json",
        ".codex",
        ".gemini",
        ".hermes",
        ".mcp.json",
        ".opencode",
        "opencode.json",
        "opencode.jsonc",
    }
)
