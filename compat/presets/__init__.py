"""What is particular to each known agent."""

from compat.presets.claude import Claude
from compat.presets.codex import Codex
from compat.presets.gemini import Gemini
from compat.presets.hermes import Hermes
from compat.presets.opencode import OpenCode
from compat.presets.preset import Preset

# In the order in which routing tries them.
PRESETS: dict[str, Preset] = {
    "codex": Codex(),
    "opencode": OpenCode(),
    "gemini": Gemini(),
    "hermes": Hermes(),
    "claude": Claude(),
}
