"""What SIGHUP does."""

from collections.abc import Mapping
from pathlib import Path

import structlog

from bridge.config import check_against_host, load_settings
from contract.errors import SetupError
from orchestrator.approvals.rules import check_rules
from orchestrator.core import Orchestrator

logger = structlog.get_logger()


def reload_settings(core: Orchestrator, file: Path | None, environ: Mapping[str, str]) -> None:
    """Take the rules and the workspaces from the file, unless it has a mistake."""
    try:
        fresh = load_settings(file, environ)
        check_against_host(fresh, [state.id for state in core.catalog.states()])
        check_rules(fresh)
        if core.settings.desktop.workspace not in (None, *fresh.workspaces):
            raise SetupError("the workspace of `[desktop]` cannot be removed without a restart")
        # Last, because it takes effect if it succeeds.
        core.router.configure(fresh)
    except SetupError as error:
        logger.error("configuration not reloaded: the old one stays", cause=str(error))
        return
    core.settings.approvals = fresh.approvals
    core.settings.workspaces = fresh.workspaces
    logger.info("configuration reloaded")
