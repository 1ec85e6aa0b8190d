"""`acp-bridge agent`."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import App, Parameter

from bridge.cli.exits import Exit, UsageError
from bridge.cli.options import Home, Target
from bridge.cli.output import STDOUT, note, print_json, visible, write
from bridge.config import config_path
from contract import methods
from contract.accounts import OWNER, UserName
from contract.capabilities import Capabilities, ProbeSummary
from contract.errors import SetupError

app = App(name="agent", help="Install, log in and list agents.")


@app.command
def install(name: str, /, *, home: Home | None = None) -> None:
    """Install the pinned version of an agent into the data directory, and print its path.

    Args:
        name: One of codex, opencode, gemini, hermes and claude.
    """
    # Imported here so that `agent list` does not load the presets.
    from catalog.install import install_agent

    program = install_agent(name, (home or Home()).directory, note)
    note(f"Installed {name}.")
    write(STDOUT, f"{program}\n")


@app.command
def login(name: str, /, *arguments: str, user: str = OWNER, home: Home | None = None) -> None:
    """Run an agent's own login on this terminal, in the home that a user's agents have.

    Args:
        name: The provider.
        arguments: After `--`, what to run the agent's program with in place of its usual login.
        user: Whose agents get the login. The user need not exist yet.
    """
    from catalog.providers import build_providers
    from compat.local import LocalAgent
    from compat.provider import ProviderError
    from compat.sandbox.confinement import Confinement

    try:
        msgspec.convert(user, UserName)
    except msgspec.ValidationError:
        raise UsageError(f"--user: {user!r} is not a user's name.") from None
    home = home or Home()
    confinement = Confinement(home.settings, home.directory, _private(home), os.environ)
    providers = build_providers(home.settings, home.directory, os.environ, confinement)
    agents = {each.id: each for each in providers if isinstance(each, LocalAgent)}
    if name not in agents:
        raise UsageError(f"There is no local agent {name}. Choose from: {', '.join(agents)}.")
    try:
        code = agents[name].log_in(user, arguments)
    except ProviderError as error:
        raise SetupError(str(error)) from None
    except OSError as error:
        raise SetupError(f"{error.filename or name}: {error.strerror}.") from None
    if code:
        note(f"The login of {name} ended with code {code}.")
        sys.exit(Exit.FAILED)


def _private(home: Home) -> tuple[Path, ...]:
    settings = home.settings
    store = (settings.database or "").partition("sqlite:///")[2]
    files = (config_path(home.config, os.environ), settings.tls and settings.tls.key, store)
    return tuple(Path(file) for file in files if file)


@app.command(name="list")
def list_agents(
    *,
    json: Annotated[bool, Parameter(show_default=False)] = False,
    target: Target | None = None,
) -> None:
    """List the running bridge's agents, and what to do about those that do not work.

    Args:
        json: Print the list as JSON.
    """
    probes = asyncio.run(_capabilities(target or Target())).provider_probe_summary
    if json:
        print_json(probes)
    else:
        write(STDOUT, _table(probes))


async def _capabilities(target: Target) -> Capabilities:
    async with target.client() as client:
        return await client.call(methods.CAPABILITIES, methods.NoParams())


def _table(probes: list[ProbeSummary]) -> str:
    rows = [("AGENT", "STATUS", "VERSION", "")]
    rows += [(p.provider_id, p.status, p.version, f"{p.reason} {p.remedy}") for p in probes]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "".join(f"{visible(line)}\n" for line in lines)
