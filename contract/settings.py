"""The configuration file's tables, with their defaults. An unknown key is an error."""

from typing import Annotated, Literal

import msgspec
from msgspec import field

from contract.policy import ApprovalSettings
from contract.routing import RoutingSettings
from contract.schedules import ScheduleSettings
from contract.turns import Permission
from contract.webhooks import WebhookSettings
from contract.wire import Command, Count, PositiveCount, PositiveSeconds, Seconds, Table

MIB = 1024 * 1024


class ProviderSettings(Table):
    command: Command | None = None
    env: dict[str, str] = {}
    pass_env: list[str] = []
    label: str | None = None
    enabled: bool = True
    # With a `url` in place of a `command`, the provider is on another machine.
    url: str | None = None
    protocol: Literal["acp", "bridge", "codex"] = "acp"
    token_env: str | None = None
    # Where its agent works. Default: the path of the session's own directory.
    directory: str | None = None
    # For the `bridge` protocol: the provider to ask that bridge for.
    provider: str | None = None
    # Who may use it besides admins. The bridge cannot confine what is remote.
    users: list[str] = []


class GatewaySettings(Table):
    url: str
    token_env: str = "OPENCLAW_GATEWAY_SERVICE_TOKEN"
    label: str | None = None
    # Who may use it besides admins.
    users: list[str] = []
    # Turns at once.
    max_active: PositiveCount = 8


class DesktopSettings(Table):
    # Serves the app's gateway target from this agent.
    provider: str | None = None
    workspace: str | None = None


class McpServer(Table):
    command: Command
    env: dict[str, str] = {}


class WorkspaceSettings(Table):
    path: str
    users: list[str] = []
    env: dict[str, str] = {}
    pass_env: list[str] = []
    provider: str | None = None
    model: str | None = None
    permission: Permission | None = None
    mcp: dict[str, McpServer] = {}


class RuntimeSettings(Table):
    sandbox: Literal["auto", "bubblewrap", "none"] = "auto"
    # Goes before each agent's command, in place of the sandbox.
    wrapper: Command | None = None
    warm: Count = 1
    idle_ttl: PositiveSeconds = 86400
    max_live: PositiveCount = 8
    # Turns at once on each remote provider.
    max_remote: PositiveCount = 2000
    max_waiting: Count = 16
    cancel_grace: Seconds = 5
    turn_timeout: PositiveSeconds = 3600
    start_timeout: PositiveSeconds = 90
    shutdown_grace: Seconds = 5
    # With PostgreSQL: how long a silent node keeps its sessions.
    lease: PositiveSeconds = 10
    heartbeat: PositiveSeconds = 20


class Limits(Table):
    request_bytes: PositiveCount = 40 * MIB
    request_values: PositiveCount = 100_000
    nesting: PositiveCount = 64
    batch_calls: PositiveCount = 100
    calls_in_flight: PositiveCount = 256
    subscriptions: PositiveCount = 1024
    agent_line_bytes: PositiveCount = 64 * MIB
    frame_bytes: Annotated[int, msgspec.Meta(ge=64 * 1024)] = MIB
    output_chars: PositiveCount = 16 * MIB
    attachments: Count = 100
    attachment_bytes: Count = 10 * MIB
    turn_attachment_bytes: Count = 25 * MIB
    artifacts: Count = 200
    inline_artifact_bytes: Count = 64 * 1024
    turn_inline_bytes: Count = 256 * 1024
    metadata_bytes: PositiveCount = 64 * 1024
    terminals: Count = 3
    terminal_bytes: PositiveCount = MIB
    patch_bytes: PositiveCount = 32 * MIB
    queued_turns: Count = 32
    pending_approvals: PositiveCount = 64


class Retention(Table):
    # How many of a session's newest events are kept. Default: all.
    events: PositiveCount | None = None
    # Seconds after their last use at which these are deleted. Default: never.
    sessions: PositiveSeconds | None = None
    scratch: PositiveSeconds | None = None
    # Settled approvals only.
    approvals: PositiveSeconds | None = None


class Tls(Table):
    cert: str
    key: str


class Settings(Table):
    listen: str = "127.0.0.1:8787"
    data_dir: str | None = None
    database: str | None = None
    public_url: str | None = None
    tls: Tls | None = None
    allowed_origins: list[str] = []
    providers: dict[str, ProviderSettings] = {}
    gateways: dict[str, GatewaySettings] = {}
    workspaces: dict[str, WorkspaceSettings] = {}
    routing: RoutingSettings = field(default_factory=RoutingSettings)
    desktop: DesktopSettings = field(default_factory=DesktopSettings)
    runtime: RuntimeSettings = field(default_factory=RuntimeSettings)
    approvals: ApprovalSettings = field(default_factory=ApprovalSettings)
    schedules: ScheduleSettings = field(default_factory=ScheduleSettings)
    webhooks: list[WebhookSettings] = []
    limits: Limits = field(default_factory=Limits)
    retention: Retention = field(default_factory=Retention)
