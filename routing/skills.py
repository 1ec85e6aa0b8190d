"""Which skills go with a task. The finder and the installer are run elsewhere."""

import json
from collections.abc import Sequence
from dataclasses import replace

from contract.routing import Skill, SkillCandidate
from routing import vocabulary
from routing.memory import Memory, unique
from routing.reading import Reading, read_prompt
from routing.rules import Match
from routing.task import SkillChoice, Task
from routing.words import spaced

# The most that a prompt's words can choose.
MAX_MATCHED = 32


def known_skills(task: Task, reading: Reading, rules: Sequence[Match]) -> SkillChoice | None:
    """Those that are asked for, given by a rule, or at hand and mentioned, if any."""
    names = (
        unique(task.routing.explicit_skills)
        or unique(task.skills)
        or unique(name for _, rule in rules for name in rule.skills)
        or unique(skill.name for skill in _mentioned(task, reading, installed=True))
    )
    return SkillChoice(names, "local_match") if names else None


def found_skills(task: Task, reading: Reading, found: Sequence[SkillCandidate]) -> SkillChoice:
    """What the finder's candidates come to. If it had none, the built-in words give some."""
    by_id = {candidate.id: candidate for candidate in found or _own_candidates(task, reading)}
    if not by_id:
        return SkillChoice()
    at_hand = {
        spaced(key): skill.name
        for skill in task.routing.available_skills
        for key in (skill.label, skill.id)
        if skill.installed and key
    }
    candidates = tuple(by_id.values())
    names = unique(
        at_hand.get(spaced(each.id))
        or at_hand.get(spaced(each.label or each.id))
        or (each.label or each.id if each.installed else "")
        for each in candidates
    )
    return SkillChoice(
        names, "find_skills", candidates=candidates, missing=() if names else candidates
    )


def approved_installs(task: Task, choice: SkillChoice) -> tuple[SkillCandidate, ...]:
    """The missing skills that this request approves. Whether its caller may is not judged here."""
    approval = task.routing.install_approval
    if not (task.routing.allow_skill_install and approval):
        return ()
    if approval.request_id != choice.install_request_id:
        return ()
    return tuple(each for each in choice.missing if each.id in approval.approved_skill_keys)


def after_install(choice: SkillChoice, installed: Sequence[SkillCandidate]) -> SkillChoice:
    by_id = {each.id: each for each in installed}
    return replace(
        choice,
        names=unique(each.label or each.id for each in installed),
        candidates=tuple(by_id.get(each.id, each) for each in choice.candidates),
        missing=tuple(each for each in choice.missing if each.id not in by_id),
    )


def or_remembered(choice: SkillChoice, memory: Memory) -> SkillChoice:
    if choice.names or not memory.skills:
        return choice
    source = "local_match" if choice.source == "none" else choice.source
    return replace(choice, names=memory.skills, source=source, remembered=True)


def skills_note(skills: Sequence[str]) -> str:
    """The text to put before the prompt so that the agent uses these skills. Empty for none."""
    if not skills:
        return ""
    names = json.dumps(list(skills), ensure_ascii=False)
    return f"Use these skills for this task, where you have them: {names}\n\n"


def _mentioned(task: Task, reading: Reading, *, installed: bool) -> list[Skill]:
    skills = [skill for skill in task.routing.available_skills if skill.installed == installed]
    if not (skills and reading.text):
        return []
    text = spaced(reading.text)
    built_in = set(map(spaced, _built_in(reading)))

    def is_mentioned(key: str) -> bool:
        words = spaced(key)
        return not words.isspace() and (words in built_in or words in text)

    found = [skill for skill in skills if is_mentioned(skill.id) or is_mentioned(skill.label)]
    # In "fix the browser view", the browser is the subject and not a tool.
    return [
        skill
        for skill in found[:MAX_MATCHED]
        if reading.kind != "coding" or read_prompt(skill.name).kind != "online"
    ]


def _built_in(reading: Reading) -> list[str]:
    if reading.kind is None:
        return []
    table = vocabulary.ONLINE_SKILLS if reading.kind == "online" else vocabulary.DOCUMENT_SKILLS
    return [name for name, words in table.items() if words.search(reading.text)]


def _own_candidates(task: Task, reading: Reading) -> list[SkillCandidate]:
    listed = _mentioned(task, reading, installed=False)
    return [SkillCandidate(s.id or s.name, s.name, s.description) for s in listed] or [
        SkillCandidate(name, name) for name in _built_in(reading)
    ]
