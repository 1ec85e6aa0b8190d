"""Claude."""

from compat.presets.preset import Package, Preset


class Claude(Preset):
    label = "Claude"
    command = ("claude-agent-acp",)
    package = Package("@agentclientprotocol/claude-agent-acp", "0.117.1", node=22)
