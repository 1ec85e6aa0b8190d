"""The providers that a configuration gives."""

from collections.abc import Mapping
from pathlib import Path

from catalog.gateways import gateway_providers
from catalog.remotes import remote_providers
from compat.local import LocalAgent
from compat.presets import PRESETS
from compat.presets.demo import Demo
from compat.presets.preset import Preset
from compat.provider import Provider
from compat.sandbox.confinement import Confinement
from contract.errors import SetupError
from contract.settings import Settings

DEMO = "demo"


def build_providers(
    settings: Settings,
    data_dir: Path,
    environ: Mapping[str, str],
    confinement: Confinement | None = None,
) -> list[Provider]:
    """The enabled providers, in routing order. Nothing is started or looked up yet."""
    confinement = confinement or Confinement(settings, data_dir, (), environ)
    remotes = {each.id: each for each in remote_providers(settings, environ)}
    presets = dict(PRESETS)
    for name, own in settings.providers.items():
        if own.enabled and name not in presets and name not in remotes and name != DEMO:
            if own.command is None:
                known = ", ".join(PRESETS)
                raise SetupError(
                    f"providers.{name}.command is required, because {name} is not one of the "
                    f"presets ({known})."
                )
            presets[name] = Preset()
    presets[DEMO] = Demo()
    agents: dict[str, Provider] = {
        name: LocalAgent(name, preset, settings, data_dir, confinement, automatic=name != DEMO)
        for name, preset in presets.items()
        if name not in settings.providers or settings.providers[name].enabled
    }
    # A remote provider with a preset's id takes that preset's place.
    agents |= remotes
    gateways = gateway_providers(settings, data_dir, environ)
    for gateway in gateways:
        if gateway.id in agents:
            raise SetupError(f"gateways.{gateway.id} has the same id as a provider.")
    return [*agents.values(), *gateways]
