"""What kind of work a prompt asks for."""

import re
from dataclasses import dataclass
from typing import Literal

from routing import vocabulary
from routing.words import fold

Kind = Literal["coding", "document", "online"]

# A long prompt is mostly pasted material, and the request is at one end of it.
END_CHARS = 1500

_URL = re.compile(r"https?://[!-~]+")
# A source file, a call, or a name in snake_case or camelCase.
_IDENTIFIER = re.compile(
    r"\w\.(?:py|[jt]sx?|go|rs|java|kt|rb|php|cs|cpp|[ch]|sh|swift|dart|toml)\b"
    r"|\w\(\)|[a-z]_[a-z]|\b[a-z]{2,20}[A-Z][a-z]",
    re.ASCII,
)

# The first that matches decides. A doubtful prompt goes to an agent, which has the files.
_SIGNS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("coding", vocabulary.CODING),
    *(("document", words) for words in vocabulary.DOCUMENT_SKILLS.values()),
    ("online", vocabulary.ONLINE),
    ("coding", vocabulary.PROGRAM_PARTS),
    ("online", vocabulary.NEWS),
)


@dataclass(frozen=True, slots=True)
class Reading:
    # The part of the prompt that built-in words and skills are looked for in, folded.
    text: str = ""
    kind: Kind | None = None


def read_prompt(prompt: str) -> Reading:
    if not prompt:
        return Reading()
    if len(prompt) > 2 * END_CHARS:
        # A word that is cut in two could leave another word.
        head = re.sub(r"^\w*", "", prompt[END_CHARS::-1], flags=re.ASCII)[::-1]
        tail = re.sub(r"^\w*", "", prompt[-END_CHARS:], flags=re.ASCII)
        prompt = f"{head} ; {tail}"
    prompt = _URL.sub(" ", prompt)
    text = vocabulary.FALSE_FRIENDS.sub(";", " ".join(fold(prompt).split()))
    for kind, words in _SIGNS:
        if words.search(text):
            return Reading(text, kind)
    skills = vocabulary.ONLINE_SKILLS.values()
    if vocabulary.ORDER.search(text) and any(words.search(text) for words in skills):
        return Reading(text, "online")
    if vocabulary.SOFTWARE.search(text) or _IDENTIFIER.search(prompt):
        return Reading(text, "coding")
    if vocabulary.ONLINE_HINTS.search(text):
        return Reading(text, "online")
    return Reading(text, "coding" if vocabulary.SEARCH.search(text) else None)
