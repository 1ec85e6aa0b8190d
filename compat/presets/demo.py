"""The built-in agent that needs no model."""

import sys
from dataclasses import replace
from pathlib import Path

from compat.presets.preset import Preset
from compat.process.stdio import Launch


class Demo(Preset):
    label = "Demo"
    command = (sys.executable, "-I", "-S", str(Path(__file__).parents[1] / "demo_agent.py"))

    def prepare(self, launch: Launch, state: Path) -> Launch:
        return replace(launch, env=launch.env | {"DEMO_STATE_DIR": str(state)})
