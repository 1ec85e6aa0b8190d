"""What a bridge is made of before it touches anything. Building it checks the settings."""

import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from catalog.catalog import Catalog
from catalog.providers import build_providers
from compat.sandbox.confinement import Confinement
from contract.settings import Settings
from orchestrator.approvals.rules import check_rules
from orchestrator.placement.router import Router
from orchestrator.store.database import Location, locate
from orchestrator.webhooks.service import check_webhooks


@dataclass(frozen=True, slots=True)
class Setup:
    settings: Settings
    environ: Mapping[str, str]
    data_dir: Path
    store: Location
    # The bridge's own files, which no agent may read.
    private: tuple[Path, ...]
    confinement: Confinement
    catalog: Catalog
    router: Router

    @property
    def node_name(self) -> str:
        return f"{socket.gethostname()}:{self.data_dir}"

    @classmethod
    def of(
        cls, settings: Settings, environ: Mapping[str, str], config_file: Path | None
    ) -> "Setup":
        """Raises `SetupError`, naming the key."""
        check_rules(settings)
        check_webhooks(settings, environ)
        data_dir = Path(str(settings.data_dir))
        store = locate(settings.database, data_dir)
        files = [
            store if isinstance(store, Path) else None,
            config_file,
            settings.tls.key if settings.tls else None,
        ]
        private = (data_dir, *(Path(file).resolve() for file in files if file))
        confinement = Confinement(settings, data_dir, private, environ)
        catalog = Catalog(build_providers(settings, data_dir, environ, confinement))
        router = Router(settings, catalog, data_dir, environ)
        return cls(settings, environ, data_dir, store, private, confinement, catalog, router)
