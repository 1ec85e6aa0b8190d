"""Running git where an agent can write: under the agent's confinement, and with no hooks."""

import asyncio
from collections.abc import Mapping, Sequence

from compat.provider import ProviderError, SessionSpec
from compat.sandbox.confinement import Completed, Confinement

GIT_SECONDS = 600
LISTING_BYTES = 1024 * 1024

# Each of these settings would let the repository name a program for git to run.
_INERT = {
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "false",
    "diff.ignoreSubmodules": "dirty",
    "gc.auto": "0",
    "protocol.allow": "never",
    "submodule.recurse": "false",
}
# The repository may belong to another account on the host, and is trusted no further than above.
_ALWAYS = _INERT | {"safe.directory": "*"}


class GitError(Exception):
    """In git's own words, which are fit for the session's user."""


class Git:
    def __init__(self, confinement: Confinement, spec: SessionSpec) -> None:
        self._confinement = confinement
        self._spec = spec
        self._settings: dict[str, str] | None = None

    async def __call__(self, *arguments: str) -> str:
        """Run a command that may read or write files. Returns its output, stripped."""
        return _text(await self.run(["git", *arguments], LISTING_BYTES))

    async def resolve(self, revision: str) -> str | None:
        """The commit that `revision` names, if any."""
        command = [
            "git",
            "rev-parse",
            "-q",
            "--verify",
            "--end-of-options",
            f"{revision}^{{commit}}",
        ]
        done = await self._run(command, _ALWAYS, LISTING_BYTES)
        return None if done.exit_code == 1 else _text(_checked(done))

    async def run(self, command: Sequence[str], max_bytes: int) -> Completed:
        if self._settings is None:
            self._settings = _ALWAYS | dict.fromkeys(await self._own_filters(), "")
        return _checked(await self._run(command, self._settings, max_bytes))

    async def _own_filters(self) -> list[str]:
        """The repository's filter programs. Those of the user, such as git-lfs, are left on."""
        command = ["git", "config", "--show-scope", "--name-only", "--get-regexp", r"^filter\."]
        listed = _text(await self._run(command, _ALWAYS, LISTING_BYTES)).split("\n")
        entries = (line.partition("\t") for line in listed if line)
        return [name for scope, _, name in entries if scope not in ("system", "global")]

    async def _run(
        self, command: Sequence[str], settings: Mapping[str, str], max_bytes: int
    ) -> Completed:
        env = {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
        for place, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{place}": key, f"GIT_CONFIG_VALUE_{place}": value}
        try:
            async with asyncio.timeout(GIT_SECONDS):
                return await self._confinement.run(
                    self._spec, command, env=env, max_bytes=max_bytes
                )
        except ProviderError as error:
            raise GitError(str(error)) from error
        except TimeoutError:
            raise GitError(f"git took longer than {GIT_SECONDS} s") from None
        except OSError as error:
            raise GitError(f"git cannot be run: {error.strerror}") from error


def _checked(done: Completed) -> Completed:
    if done.exit_code:
        raise GitError(done.stderr.strip()[-1000:] or f"git exited with {done.exit_code}")
    return done


def _text(done: Completed) -> str:
    return done.stdout.decode(errors="replace").strip()
