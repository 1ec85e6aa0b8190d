"""Taking apart the prompt that the app builds around the user's words. Pure rules."""

import re
from typing import NamedTuple

_OPENING = "TaskThread workspace context:"
_REQUEST = re.compile(r"^User request:[ \t]*\r?\n", re.MULTILINE)
_EXECUTION = "Execution context:"
_FULL_ACCESS = "- permission: full-access"
# These name the client's own directories and choices, which would only mislead an agent here.
_NOT_FOR_AGENTS = (_OPENING, _EXECUTION)
# Other blocks use this label from the opening one for the place where files belong.
_WORKSPACE = "currentTaskWorkspace"


class AppPrompt(NamedTuple):
    request: str
    # The blocks of the header that an agent can use.
    briefing: str = ""
    full_access: bool = False


def read_prompt(prompt: str) -> AppPrompt:
    """The header ends at the first `User request:` line, so nothing that a user types is in it."""
    divide = _REQUEST.search(prompt) if prompt.startswith((_OPENING, _EXECUTION)) else None
    if divide is None:
        return AppPrompt(prompt)
    block = ""
    kept: list[str] = []
    full_access = False
    for line in filter(None, map(str.rstrip, prompt[: divide.start()].split("\n"))):
        if line.endswith(":") and not line.startswith(("-", " ")):
            block = line
        if block not in _NOT_FOR_AGENTS:
            kept.append(line)
        full_access = full_access or (block, line) == (_EXECUTION, _FULL_ACCESS)
    if any(_WORKSPACE in line for line in kept):
        kept.insert(0, f"{_WORKSPACE}: your working directory")
    return AppPrompt(prompt[divide.end() :], "\n".join(kept), full_access)
