"""Codex."""

from compat.presets.preset import Package, Preset


class Codex(Preset):
    label = "Codex"
    command = ("codex-acp",)
    package = Package("@agentclientprotocol/codex-acp", "2.14.1", node=24)
