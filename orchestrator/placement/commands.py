"""The operator's skill finder and skill installer."""

import asyncio
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import psutil
import structlog

from compat.process import orphans
from compat.process.environment import inherit
from compat.process.pipes import PipeReader, PipeWriter
from contract.routing import MAX_SKILLS, SkillCandidate
from contract.settings import Settings
from contract.wire import Json, decode_json

logger = structlog.get_logger()

T = TypeVar("T")

MAX_OUTPUT_BYTES = 1024 * 1024
MAX_RUNNING = 4
# Of what the finder offers, the first so many count.
MAX_CANDIDATES = 32
EXIT_POLL_SECONDS = 0.01


class _Found(msgspec.Struct):
    candidates: Annotated[list[SkillCandidate], msgspec.Meta(max_length=MAX_SKILLS)] | None


class _Outcome(msgspec.Struct):
    id: str
    installed: bool = True


class _Installed(msgspec.Struct):
    candidates: list[_Outcome] | None


class CommandFailed(Exception):
    """Says how, and holds nothing that the command printed: that may repeat the prompt."""


class SkillCommands:
    def __init__(self, settings: Settings, data_dir: Path, environ: Mapping[str, str]) -> None:
        own = settings.routing
        self._finder = _command(environ.get("ACP_FIND_SKILLS_BIN"), own.find_skills)
        self._installer = _command(environ.get("ACP_INSTALL_SKILL_BIN"), own.install_skill)
        self._seconds = own.skill_timeout
        self._data_dir = data_dir
        tokens = {each.token_env for each in settings.providers.values()}
        tokens |= {each.token_env for each in settings.gateways.values()}
        self._env = {k: v for k, v in inherit(environ, own.pass_env).items() if k not in tokens}
        self._running = asyncio.Semaphore(MAX_RUNNING)

    async def find(self, prompt: str) -> list[SkillCandidate]:
        """Nothing if there is no finder or it fails, because a task can do without skills."""
        if not (self._finder and prompt):
            return []
        try:
            output = await self._run(self._finder, {"prompt": prompt})
            return (_decode(output, _Found).candidates or [])[:MAX_CANDIDATES]
        except CommandFailed as failure:
            logger.warning("skill finder failed", why=str(failure))
            return []

    async def install(self, wanted: Sequence[SkillCandidate]) -> list[SkillCandidate]:
        """Those of `wanted` that the installer reports. Raises `CommandFailed`."""
        if not self._installer:
            raise CommandFailed("is not configured (routing.install_skill)")
        listed = [{"id": c.id, "label": c.label, "description": c.description} for c in wanted]
        output = await self._run(self._installer, {"candidates": listed})
        done = {each.id for each in _decode(output, _Installed).candidates or () if each.installed}
        return [msgspec.structs.replace(c, installed=True) for c in wanted if c.id in done]

    async def _run(self, command: list[str], request: Json) -> bytes:
        """However this ends, nothing that the command started is left running."""
        try:
            async with asyncio.timeout(self._seconds) as limit, self._running:
                tag = orphans.new_tag(self._data_dir)
                child = self._spawn(command, tag)
                process = psutil.Process(child.pid)
                try:
                    return await _converse(child, msgspec.json.encode(request) + b"\n")
                finally:
                    if not limit.expired():
                        limit.reschedule(None)
                    await asyncio.to_thread(_end, child, process, tag)
        except TimeoutError:
            raise CommandFailed(f"took more than {self._seconds:g} s") from None

    def _spawn(self, command: list[str], tag: str) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # Never the task's directory, whose files could steer the command.
                cwd="/",
                env=self._env | {orphans.TAG_VARIABLE: tag},
                start_new_session=True,
            )
        except OSError as error:
            raise CommandFailed(f"could not be run: {error.strerror}") from error


def _command(variable: str | None, configured: list[str] | None) -> list[str] | None:
    command = [variable] if variable else configured
    if command and "/" in command[0]:
        return [str(Path(command[0]).expanduser().absolute()), *command[1:]]
    return command


async def _converse(child: subprocess.Popen[bytes], request: bytes) -> bytes:
    assert child.stdin and child.stdout
    output = bytearray()

    def received(data: bytes) -> None:
        output.extend(data)
        if len(output) > MAX_OUTPUT_BYTES:
            stdout.close()

    stdin, stdout = PipeWriter(child.stdin), PipeReader(child.stdout, received, lambda: None)
    try:
        stdin.write(request)
        # Its exit is the end, and not that of its output, which a child may keep open.
        while len(output) <= MAX_OUTPUT_BYTES and child.poll() is None:
            if not stdin.unsent_bytes:
                stdin.close()
            await asyncio.sleep(EXIT_POLL_SECONDS)
    finally:
        stdin.close()
        stdout.drain()
    if len(output) > MAX_OUTPUT_BYTES:
        raise CommandFailed(f"printed more than {MAX_OUTPUT_BYTES} bytes")
    if child.returncode:
        raise CommandFailed(f"exited with code {child.returncode}")
    return bytes(output)


def _end(child: subprocess.Popen[bytes], process: psutil.Process, tag: str) -> None:
    orphans.end_family(tag, [process])
    child.poll()


def _decode(output: bytes, kind: type[T]) -> T:
    try:
        return msgspec.convert(decode_json(output), kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise CommandFailed('did not print {"candidates": [{"id": …}, …]}') from None
