"""The confinement that is in force on this bridge."""

from collections.abc import Mapping
from pathlib import Path

from contract.settings import Settings


class Confinement:
    def __init__(
        self,
        settings: Settings,
        data_dir: Path,
        private: tuple[Path, ...],
        environ: Mapping[str, str],
    ) -> None:
        """Raises `SetupError` if the settings ask for a sandbox that does not work here."""
        self.description = "Agents are not confined."
