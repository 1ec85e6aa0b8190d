"""The gateways that a configuration gives."""

from collections.abc import Mapping
from pathlib import Path

from compat.provider import Provider
from contract.settings import Settings


def gateway_providers(
    settings: Settings, data_dir: Path, environ: Mapping[str, str]
) -> list[Provider]:
    return []
