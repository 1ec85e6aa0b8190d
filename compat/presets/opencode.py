"""OpenCode."""

from compat.presets.preset import Package, Preset


class OpenCode(Preset):
    label = "OpenCode"
    command = ("opencode", "acp")
    package = Package("opencode-ai", "1.19.5", node=20, scripts=True)
