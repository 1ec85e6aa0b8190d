"""Rules for `terminal/create`: what it would run, and whether that has just been allowed."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from compat.acp.peer import INVALID_PARAMS, RpcError, as_object
from contract.approvals import Action
from contract.wire import Json

_SHELL = re.compile(r"(/usr)?/bin/(ba|da|z)?sh|(ba|da|z)?sh")
# Variables that change how a command's output looks, and not what it does.
_COSMETIC = re.compile(r"(NO_COLOR|FORCE_COLOR|CLICOLOR|TERM|COLUMNS|CI)=\w[\w-]*|\w*PAGER=(cat)?")


class _Variable(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$(?!\n)")]
    value: str


class _Params(msgspec.Struct, rename="camel"):
    command: Annotated[str, msgspec.Meta(min_length=1)]
    args: list[str] | None = None
    env: list[_Variable] | None = None
    cwd: str | None = None
    output_byte_limit: Annotated[int, msgspec.Meta(ge=0)] | None = None


@dataclass(frozen=True, slots=True)
class TerminalRequest:
    # For a shell. Agents send either a program with arguments or a whole command line.
    line: str
    # The same without the `sh -c` around it, if it has one.
    script: str
    env: dict[str, str]
    directory: Path
    output_bytes: int | None

    @classmethod
    def read(cls, params: Json, directory: Path) -> "TerminalRequest":
        """Raises `RpcError`."""
        try:
            asked = msgspec.convert(params, _Params)
        except msgspec.ValidationError as error:
            raise RpcError(INVALID_PARAMS, str(error)) from None
        line = script = shlex.join([asked.command, *asked.args]) if asked.args else asked.command
        match asked.args:
            case ["-c" | "-lc", inner] if _SHELL.fullmatch(asked.command):
                script = inner
        env = {variable.name: variable.value for variable in asked.env or ()}
        return cls(line, script, env, directory / (asked.cwd or ""), asked.output_byte_limit)

    @property
    def command(self) -> list[str]:
        # The variables are set by the command, so that they cannot act on a wrapper before it.
        return ["env", *(f"{k}={v}" for k, v in self.env.items()), "/bin/sh", "-c", self.line]

    def shown(self, home: Path) -> str:
        """One command line that does the same from `home`, for people and rules to judge."""
        steps = [] if self.directory == home else [f"cd {shlex.quote(str(self.directory))}"]
        steps += (f"export {name}={shlex.quote(self.env[name])}" for name in self._telling)
        return "; ".join([*steps, self.script])

    def action(self, home: Path) -> Action:
        shown = self.shown(home)
        return Action(kind="tool", title=shown, tool_kind="execute", command=shown)

    def is_covered_by(self, allowed: Action, home: Path) -> bool:
        """Whether whoever allowed that action saw all that this would do."""
        detail = as_object(allowed.detail)
        place = home / str(detail.get("cwd") or detail.get("workdir") or "")
        same_place = os.path.normpath(place) == str(self.directory)
        return allowed.command in (self.line, self.script) and same_place and not self._telling

    @property
    def _telling(self) -> list[str]:
        return [k for k, v in self.env.items() if not _COSMETIC.fullmatch(f"{k}={v}")]
