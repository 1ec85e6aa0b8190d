"""`acp-bridge agent`."""

import asyncio
from typing import Annotated

from cyclopts import App, Parameter

from bridge.cli.options import Home, Target
from bridge.cli.output import STDOUT, note, print_json, visible, write
from contract import methods
from contract.capabilities import Capabilities, ProbeSummary

app = App(name="agent", help="Install and list agents.")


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
