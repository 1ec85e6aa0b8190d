"""The `acp-bridge` program. Each command is a module, imported only when it is used."""

import sys

from cyclopts import App, Parameter

from bridge.cli.exits import EXPECTED_ERRORS, SUMMARY, Exit, explain
from bridge.cli.output import note


def _version() -> str:
    # Imported here because no other use of the program needs package metadata.
    from bridge.version import build_info

    return build_info().version


app = App(
    name="acp-bridge",
    help="A self-hosted control plane for coding agents.",
    version=_version,
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
)
app.command("bridge.cli.serve:serve", name="serve", help="Run the server.")
app.command(
    "bridge.cli.run:run",
    name="run",
    help="Run one turn and stream its answer.",
    help_epilogue=SUMMARY,
)
app.command(
    "bridge.cli.call:call", name="call", help="Call any method and print its result as JSON."
)
app.command("bridge.cli.session:app", name="session", help="See, watch and end sessions.")
app.command("bridge.cli.stdio:stdio", name="stdio", help="Be an editor's ACP agent.")
app.command("bridge.cli.doctor:doctor", name="doctor", help="Check this machine and the bridge.")
app.command(
    "bridge.cli.completion:completion", name="completion", help="Print a shell's completion script."
)
app.command("bridge.cli.agent:app", name="agent", help="Install and list agents.")
app.command("bridge.cli.user:app", name="user", help="Manage users.")
app.command("bridge.cli.token:app", name="token", help="Manage tokens.")
app.command("bridge.cli.approval:app", name="approval", help="See and decide approvals.")
app.command("bridge.cli.schedule:app", name="schedule", help="Run turns on a schedule.")
app.command("bridge.cli.backup:backup", name="backup", help="Copy the store to a file.")
app.command("bridge.cli.backup:copy_store", name="copy-store", help="Move to PostgreSQL.")
app.command(
    "bridge.cli.version:version", name="version", help="Print the version and the commit as JSON."
)


def main() -> None:
    try:
        app()
    except KeyboardInterrupt:
        sys.exit(Exit.CANCELLED)
    except EXPECTED_ERRORS as error:
        message, status = explain(error)
        note(f"acp-bridge: {message}")
        sys.exit(status)
