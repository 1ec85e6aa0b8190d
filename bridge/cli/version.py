"""`acp-bridge version`."""

from bridge.cli.output import print_json
from bridge.version import build_info


def version() -> None:
    """Print the version, the commit and the build date as JSON."""
    print_json(build_info())
