"""Which skills go with a task."""

import json
from collections.abc import Sequence


def skills_note(skills: Sequence[str]) -> str:
    """The text to put before the prompt so that the agent uses these skills. Empty for none."""
    if not skills:
        return ""
    names = json.dumps(list(skills), ensure_ascii=False)
    return f"Use these skills for this task, where you have them: {names}\n\n"
