"""Reading a shell command for the rules. Pure, and linear in the command's length.

No reading of a command can be exact, so there are two that err in opposite directions: a narrow
one for rules that allow, and a wide one for rules that hold back.
"""

import re
from functools import cached_property

from orchestrator.approvals.wildcards import matches

# A command with more than this counts as unreadable, which bounds the work on the store's thread.
MAX_CHARS = 2 * 1024 * 1024
MAX_TOKENS = 20_000
MAX_NESTED_SHELLS = 3
# No longer command is allowed by a rule, and no program has a longer name.
MAX_PLAIN_CHARS = 32_768

_DOUBLE_QUOTED = r'[^"\\]*(?:\\.[^"\\]*)*'
_TOKEN = re.compile(
    rf"""(?P<comment>\#[^\n]*)
    |(?P<heredoc><<)
    |(?P<other>&>|[<>][&|]?|\(\(|(?<==)\(|\))
    |(?P<separator>[;&|(\n])
    |(?P<word>(?:[^\s'"\\;&|()<>]+|\\.|'[^']*'|"{_DOUBLE_QUOTED}")+)
    |(?P<unclosed>['"])""",
    re.VERBOSE | re.DOTALL,
)
_QUOTING = re.compile(rf"""'([^']*)'|"({_DOUBLE_QUOTED})"|\\(.)""", re.DOTALL)
_ESCAPED_IN_QUOTES = re.compile(r'\\(["\\$`])')
_NOT_PLAIN = re.compile(r"[;&|<>()`$\x00-\x08\x0a-\x1f\x7f]|[^\S \t]")
_SHELL = r"(?:ba|da|k|z)?sh"
_ANY_SHELL = re.compile(_SHELL)
_SYSTEM_SHELL = re.compile(rf"(?:(?:/usr)?/bin/)?{_SHELL}")
_SCRIPT_FLAG = re.compile(r"-[a-bd-z]*c[a-z]*")
# What may stand before a program's name: an option, an assignment, a keyword or a launcher.
_LEAD_IN = re.compile(
    r"-.*|\w+=.*|[!{]|if|then|elif|else|while|until|do"
    r"|(?:.*/)?(?:env|eval|exec|nice|nohup|sudo|time|xargs)",
    re.DOTALL,
)
_EXPANSION = re.compile(r"[$`*?]|\{.")
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}")
_PROGRAM_DIRECTORY = re.compile(r"(?<!\S)\S*bin/")


class ShellCommand:
    def __init__(self, text: str) -> None:
        self._text = text[:MAX_CHARS]
        self._is_cut = len(text) > MAX_CHARS

    @property
    def is_plain(self) -> bool:
        """It is one program with its arguments: no operator, substitution or variable."""
        return self._plain is not None

    def is_wholly(self, pattern: str) -> bool:
        """Whether the command is plain, and the pattern accounts for all of it."""
        wanted = _plain_words(pattern)
        if self._plain is None or wanted is None:
            return False
        return matches(_joined(wanted), f"{self._plain} ", start=r"\A", end=r" \Z", separator=" ")

    def contains(self, pattern: str) -> bool:
        """Whether any run of its words fits the pattern, however they are quoted or launched."""
        wanted = _flattened(pattern)
        return any(
            matches(wanted, spelling, start=r"(?<![\w.-])", end=r"(?![^ $])", separator=" ")
            for spelling in self._spellings
        )

    @cached_property
    def is_unreadable(self) -> bool:
        """Only running it would tell which programs it starts."""
        return self._is_cut or _hides_a_program(self._text, MAX_NESTED_SHELLS)

    @cached_property
    def words(self) -> set[str] | None:
        """All that could name a file. None if there is too much to look at."""
        text = _HOME.sub("~", self._spellings[0]).replace("=", " ")
        # Also as in `curl -d @file` and `git show HEAD:file`.
        words = {*text.split(), *re.split(r"[\s@:]+", text)} - {""}
        return None if self._is_cut or len(words) > MAX_TOKENS else words

    @cached_property
    def _spellings(self) -> tuple[str, str]:
        flat = f"{_flattened(self._text)} "
        return flat, _PROGRAM_DIRECTORY.sub("", flat)

    @cached_property
    def _plain(self) -> str | None:
        words = None if self._is_cut else _plain_words(self._text)
        # Some agents report every command inside the shell that will run it.
        match words:
            case [shell, "-c" | "-lc", script] if _SYSTEM_SHELL.fullmatch(shell):
                words = _plain_words(script)
        return _joined(words) if words else None


def _plain_words(text: str) -> list[str] | None:
    text = text.strip(" \t\n")
    # Even in quotes, since the program may hand its argument to a shell.
    if len(text) > MAX_PLAIN_CHARS or _NOT_PLAIN.search(text):
        return None
    tokens = list(_TOKEN.finditer(text))
    if any(token.lastgroup != "word" for token in tokens):
        return None
    return [_unquoted(token[0]) for token in tokens]


def _joined(words: list[str]) -> str:
    # A space inside a word must not pass for the one between two.
    return " ".join(word.replace(" ", "\0") for word in words)


def _unquoted(word: str) -> str:
    return _QUOTING.sub(
        lambda match: match[1] or match[3] or _ESCAPED_IN_QUOTES.sub(r"\1", match[2] or ""), word
    )


def _flattened(text: str) -> str:
    """Without quoting, and with one space around each word and operator."""
    for quoting in ("\\\n", "$'", '$"', "'", '"', "\\"):
        text = text.replace(quoting, "")
    for operator in ";&|<>()`":
        text = text.replace(operator, f" {operator} ")
    return " ".join(text.split())


def _hides_a_program(text: str, shells_left: int) -> bool:
    expects_program = True
    program = previous = ""
    for count, token in enumerate(_TOKEN.finditer(text)):
        kind, word = token.lastgroup, token[0]
        if count == MAX_TOKENS or (expects_program and len(word) > MAX_PLAIN_CHARS):
            return True
        # A here-document is free text, in which a quote need not be closed.
        if kind in ("heredoc", "unclosed"):
            return "<<" not in text
        if kind != "word":
            expects_program = kind == "separator"
        elif word.startswith("$'") and re.search(r"\\[xuU0-7]", word):
            return True
        elif _ANY_SHELL.fullmatch(program) and _SCRIPT_FLAG.fullmatch(previous):
            if not shells_left or _hides_a_program(_unquoted(word), shells_left - 1):
                return True
        elif expects_program and not _LEAD_IN.fullmatch(word):
            expects_program = False
            program = _unquoted(word).rpartition("/")[2]
            if _EXPANSION.search(program):
                return True
        previous = word
    return False
