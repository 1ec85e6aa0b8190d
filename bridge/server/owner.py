"""The first user's token."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from bridge import home
from contract.accounts import OWNER
from contract.errors import SetupError
from orchestrator.accounts.keyring import new_token
from orchestrator.setup import Setup

TOKEN_VARIABLE = "BRIDGE_AUTH_TOKEN"
# Further tokens of the owner's. Each can be withdrawn alone, by starting without it.
FURTHER_VARIABLES = ("AI_WORKSPACE_AUTH_TOKEN", "BRIDGE_REVIEW_AUTH_TOKEN")


def owner_tokens(setup: Setup) -> dict[str, str | None]:
    """By token id, with None for one that is not set."""
    environ = setup.environ
    further = {name: environ.get(name, "").strip() for name in FURTHER_VARIABLES}
    tokens = {name: _checked(token, name) if token else None for name, token in further.items()}
    token = _first_token(setup.data_dir, environ)
    if isinstance(setup.store, Path):
        return tokens | {OWNER: token}
    # Each node has a token file of its own, and must not withdraw those of the others.
    own_file = f"{OWNER}@{setup.node_name}"
    named = environ.get(TOKEN_VARIABLE, "").strip()
    return tokens | ({OWNER: token, own_file: None} if named else {own_file: token})


def _first_token(data_dir: Path, environ: Mapping[str, str]) -> str:
    """The one in the environment, else the one in the private file, which is made if need be."""
    if token := environ.get(TOKEN_VARIABLE, "").strip():
        return _checked(token, TOKEN_VARIABLE)
    path = home.token_path(data_dir)
    if path.exists() and (token := path.read_text(errors="replace").strip()):
        return _checked(token, str(path))
    write_token(path, token := new_token())
    return token


def write_token(path: Path, token: str) -> None:
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(f"{token}\n")
        file.flush()
        os.fsync(file.fileno())


def _checked(token: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]+", token):
        raise SetupError(f"{source}: a token must be printable ASCII, with no spaces")
    return token
