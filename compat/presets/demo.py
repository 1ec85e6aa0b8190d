"""The built-in agent that needs no model."""

import sys
from dataclasses import replace
from pathlib import Path

from compat.presets.preset import Preset
from compat.process.child import Launch
from compat.sandbox.cell import Cell
from compat.sandbox.view import Access


class Demo(Preset):
    label = "Demo"
    command = (sys.executable, "-I", "-S", str(Path(__file__).parents[1] / "demo_agent.py"))
    state = {"sessions": Access.WRITE}

    def prepare(self, launch: Launch, cell: Cell) -> Launch:
        return replace(launch, env=launch.env | {"DEMO_STATE_DIR": str(cell.state / "sessions")})
