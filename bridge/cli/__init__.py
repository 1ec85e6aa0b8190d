"""The `acp-bridge` program. Each command is a module, imported only when it is used."""

import sys

from cyclopts import App, Parameter

from bridge.cli.exits import EXPECTED_ERRORS, Exit, explain
from bridge.cli.output import note

app = App(
    name="acp-bridge",
    help="A self-hosted control plane for coding agents.",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
)
app.command("bridge.cli.serve:serve", name="serve", help="Run the server.")
app.command("bridge.cli.run:run", name="run", help="Run one turn and stream its answer.")
app.command("bridge.cli.call:call", name="call", help="Call any method and print its result.")
app.command("bridge.cli.agent:app", name="agent", help="Install and list agents.")
app.command("bridge.cli.version:version", name="version", help="Print the version as JSON.")


def main() -> None:
    try:
        app()
    except KeyboardInterrupt:
        sys.exit(Exit.CANCELLED)
    except EXPECTED_ERRORS as error:
        message, status = explain(error)
        note(f"acp-bridge: {message}")
        sys.exit(status)
