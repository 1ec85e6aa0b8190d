"""The remote providers that a configuration gives."""

from collections.abc import Mapping

from compat.provider import Provider
from contract.settings import Settings


def remote_providers(settings: Settings, environ: Mapping[str, str]) -> list[Provider]:
    return []
