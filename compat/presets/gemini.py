"""Gemini."""

from compat.presets.preset import Package, Preset


class Gemini(Preset):
    label = "Gemini"
    command = ("gemini", "--acp")
    package = Package("@google/gemini-cli", "0.72.0", node=20)
