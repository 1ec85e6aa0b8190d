"""The text of memory files: what they prefer, and how a completed turn is added.

People edit these files and repositories ship them, so reading forgives any layout and trusts no
value, and adding removes nothing but the oldest blocks of the bridge's own.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from contract.routing import MemorySource, Target
from routing.task import Route

KEPT_BLOCKS = 10
MAX_SKILLS = 16
SUMMARY_CHARS = 160
# No setting is longer, and no more of an answer is looked at.
LINE_CHARS = 2000

_TARGETS: dict[str, Target] = {
    "gateway": "gateway",
    "gatewaychat": "gateway",
    "singleagent": "single-agent",
    "agent": "single-agent",
}
# Around a key or a value: Markdown's emphasis, and the quotes of any keyboard.
_DRESSING = " *_`\"'“”‘’"
_SETTING = re.compile(
    r"(?!#)[\W\d_]*+(?:preferred[\W_]*+)?(route|model|skills?|provider)[ *_`]*+[:：=](.*)",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
# A name, and not a sentence for the agent to obey.
_SKILL = re.compile(r"(?=.{1,64}$)\w[\w.+#@/:-]*+(?: [\w.+#&-]++){0,3}")
_SECRET_WORD = re.compile(
    r"token|passw(?:or)?d|passphrase|secret|credential|bearer|(?:api|access|private)[ _-]?key"
    r"|密码|密钥|秘钥|私钥|令牌|口令",
    re.IGNORECASE,
)
_KEY_SHAPE = re.compile(
    r"\b(?:sk|pk|rk|gh[opsur]|glpat|xox[a-z]|hf|npm)[_-][\w-]{8}|\b(?:AKIA|ASIA|AIza|eyJ)[\w-]{12}"
    r"|://[^/\s:]*+:[^/\s@]++@|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}"
    r"|(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)[A-Za-z0-9]{16}|[A-Za-z0-9+]{32}"
)
# Exactly as `block` writes one. With a line added to it, it is a person's and stays.
_OWN_BLOCK = re.compile(
    r"^## Auto route [\dT:-]{19}Z\r?\npreferred-route: \S+\r?\n"
    r"(?:preferred-model: .*\n)?(?:preferred-skills: .*\n)?(?:provider: \S+\r?\n)?"
    r"(?:summary:\r?\n- .*\n)?(?:\r?\n|\Z)",
    re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class Memory:
    target: Target | None = None
    provider: str | None = None
    model: str | None = None
    skills: tuple[str, ...] = ()
    sources: tuple[MemorySource, ...] = ()

    def then(self, later: "Memory") -> "Memory":
        """What a later file says overrides this one."""
        return Memory(
            later.target or self.target,
            later.provider or self.provider,
            later.model or self.model,
            later.skills or self.skills,
            self.sources + later.sources,
        )


def parse(text: str) -> Memory:
    """The last route, provider and model win. Skills add up, to the last `MAX_SKILLS`."""
    target = provider = model = None
    skills: list[str] = []
    for line in _COMMENT.sub("", text).splitlines():
        match _setting(line):
            case "route", value:
                target = _TARGETS.get(re.sub(r"[\W_]", "", value.casefold()), target)
            case "provider", value:
                provider = value.casefold()
            case "model", value:
                model = value
            case "skill", value:
                names = (name.strip(_DRESSING + "[]") for name in re.split("[,;，；、]", value))
                skills += filter(_SKILL.fullmatch, names)
    return Memory(target, provider, model, unique(skills)[-MAX_SKILLS:])


def unique(names: Iterable[str]) -> tuple[str, ...]:
    """Without blanks, and without repeats in any letter case."""
    first: dict[str, str] = {}
    for name in filter(None, map(str.strip, names)):
        first.setdefault(name.casefold(), name)
    return tuple(first.values())


def first_line(answer: str) -> str:
    """Only ever the first: a secret may well follow the line that announces it."""
    return next(iter(answer[:LINE_CHARS].strip().splitlines()), "")


def block(route: Route, summary: str, now: datetime) -> str:
    """The record of a turn. Whatever may be a secret is left out."""
    # Skills that came from memory are not written again, so that they can age out.
    skills = () if route.skill_choice.remembered else route.skills[:MAX_SKILLS]
    # A gateway's id would displace the agent that the project prefers.
    provider = route.provider if route.target == "single-agent" else None
    values = {
        "preferred-route": route.target,
        "preferred-model": route.model,
        "preferred-skills": ", ".join(s for s in skills if _SKILL.fullmatch(s) and not _secret(s)),
        "provider": provider,
    }
    lines = [f"## Auto route {now:%Y-%m-%dT%H:%M:%SZ}"]
    lines += [f"{key}: {_plain(v)}" for key, v in values.items() if v and not _secret(_plain(v))]
    summary = _plain(summary)
    short = summary[:SUMMARY_CHARS].rstrip()
    # An answer must not be able to write a setting.
    if short and not (_secret(summary) or _setting(f"- {short}")):
        lines += ["summary:", f"- {short}"]
    return "\n".join(lines) + "\n"


def with_block(text: str, new: str) -> str:
    """`text` with a block at its end, in the file's own line endings."""
    blocks = list(_OWN_BLOCK.finditer(text))
    newline = "\r\n" if "\r\n" in text else "\n"
    for old in reversed(blocks[: 1 - KEPT_BLOCKS]):
        text = text[: old.start()] + text[old.end() :]
    if text and not text.endswith("\n"):
        text += newline
    if text and not text.endswith(("\n\n", "\n\r\n")):
        text += newline
    return text + new.replace("\n", newline)


def _setting(line: str) -> tuple[str, str] | None:
    found = _SETTING.fullmatch(" ".join(line.split())) if len(line) <= LINE_CHARS else None
    if found is None or _secret(line):
        return None
    value = found[2].partition(" #")[0].strip(_DRESSING + ".,;。")
    return (found[1].casefold().removesuffix("s"), value) if value else None


def _secret(text: str) -> bool:
    return bool(_SECRET_WORD.search(text) or _KEY_SHAPE.search(text))


def _plain(text: str) -> str:
    """One line, with nothing that a terminal would act on or that would open a comment."""
    printable = "".join(char if char.isprintable() else " " for char in text)
    return " ".join(printable.replace("<!--", "< !--").split())
