"""The `acp-bridge` program. Each command is a module, imported only when it is used."""

import sys

from cyclopts import App

from contract.errors import SetupError

app = App(name="acp-bridge", help="A self-hosted control plane for coding agents.")
app.command("bridge.cli.serve:serve", name="serve")


def main() -> None:
    try:
        app()
    except SetupError as error:
        sys.exit(f"acp-bridge: {error}")
