"""What is particular to each known agent."""

from compat.presets.preset import Preset

# In the order in which routing tries them.
PRESETS: dict[str, Preset] = {}
