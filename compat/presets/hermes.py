"""Hermes."""

from compat.presets.preset import Package, Preset


class Hermes(Preset):
    label = "Hermes"
    command = ("hermes", "acp")
    package = Package("hermes-agent[acp]", "0.19.0")
