"""What a client may say about where a turn runs."""

from typing import Literal

from contract.wire import Params, Table

Target = Literal["single-agent", "gateway"]


class RoutingParams(Params):
    """An empty string means no choice, because that is how the desktop app sends one."""

    routing_mode: str = ""
    explicit_execution_target: str = ""
    explicit_provider_id: str = ""
    explicit_model: str = ""


class RoutingSettings(Table):
    """The `[routing]` table."""
