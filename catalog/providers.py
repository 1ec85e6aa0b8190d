"""The providers that a configuration gives."""

from collections.abc import Mapping
from pathlib import Path

from compat.local import LocalAgent
from compat.presets import PRESETS
from compat.presets.demo import Demo
from compat.presets.preset import Preset
from compat.provider import Provider
from contract.errors import SetupError
from contract.settings import Settings

DEMO = "demo"


def build_providers(
    settings: Settings, data_dir: Path, environ: Mapping[str, str]
) -> list[Provider]:
    """The enabled providers, in routing order. Nothing is started or looked up yet."""
    presets = dict(PRESETS)
    for name, own in settings.providers.items():
        if own.enabled and name not in presets and name != DEMO:
            if own.command is None:
                known = ", ".join(PRESETS)
                raise SetupError(
                    f"providers.{name}.command is required, because {name} is not one of the "
                    f"presets ({known})."
                )
            presets[name] = Preset()
    presets[DEMO] = Demo()
    return [
        LocalAgent(name, preset, settings, data_dir, environ, automatic=name != DEMO)
        for name, preset in presets.items()
        if name not in settings.providers or settings.providers[name].enabled
    ]
