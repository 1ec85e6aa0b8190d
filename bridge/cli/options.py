"""What commands share: finding the data directory, the bridge and its token, and reading input."""

import asyncio
import os
import re
import ssl
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from cyclopts import Parameter

from bridge import home
from bridge.cli.exits import UsageError
from bridge.client import Client, TokenRefused, is_loopback, socket_url
from bridge.config import load_settings
from contract.errors import SetupError
from contract.methods import Method
from contract.mistakes import explain
from contract.settings import Settings
from contract.wire import Json, Params, decode_json

P = TypeVar("P", bound=Params)
R = TypeVar("R")

JsonFlag = Annotated[bool, Parameter(show_default=False, help="Print the result as JSON.")]

DEFAULT_URL = f"http://{Settings().listen}"


@Parameter(name="*", group="Finding the bridge")
@dataclass(frozen=True, kw_only=True)
class Home:
    """Where the bridge on this machine keeps its files.

    Args:
        data_dir: The bridge's data directory. Default: BRIDGE_DATA_DIR.
        config: A configuration file that names the data directory. Default: BRIDGE_CONFIG_PATH.
    """

    data_dir: Path | None = None
    config: Path | None = None

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config, os.environ, data_dir=self.data_dir)

    @property
    def directory(self) -> Path:
        return Path(str(self.settings.data_dir))


@Parameter(name="*", group="Finding the bridge")
@dataclass(frozen=True, kw_only=True)
class Target(Home):
    """The bridge that a client command talks to.

    Args:
        url: The bridge's address. Default: BRIDGE_URL, or the bridge on the data directory.
    """

    url: str | None = None

    @cached_property
    def address(self) -> str:
        address = self.url or os.environ.get("BRIDGE_URL") or self._announced or DEFAULT_URL
        try:
            socket_url(address)
        except ValueError as error:
            raise UsageError(f"The bridge's URL is wrong: {error}.") from error
        return address

    @property
    def is_local(self) -> bool:
        return is_loopback(self.address) or self.is_on_data_directory

    @property
    def is_known(self) -> bool:
        """False if the address is only the default, with no sign of a bridge there."""
        return bool(self.url or os.environ.get("BRIDGE_URL") or self._announced)

    @property
    def is_on_data_directory(self) -> bool:
        return self.address.rstrip("/") == self._announced

    @property
    def token(self) -> str:
        """The token in the environment or, only for a bridge on this machine, in its file."""
        if token := os.environ.get("BRIDGE_AUTH_TOKEN", "").strip():
            return token
        if not self.is_local:
            raise TokenRefused(f"Set BRIDGE_AUTH_TOKEN to your token for {self.address}.")
        path = home.token_path(self.directory)
        if token := _read_line(path):
            return token
        raise TokenRefused(
            f"There is no token in {path}. Start a bridge with `acp-bridge serve`, "
            "or set --data-dir or BRIDGE_AUTH_TOKEN."
        )

    def client(self) -> Client:
        own = self.address.startswith("https:") and self.is_on_data_directory and self.settings.tls
        return Client(self.address, self.token, tls=_trusting(Path(own.cert)) if own else None)

    def ask(self, method: Method[P, R], params: P) -> R:
        """Make one call, on a connection of its own."""

        async def call() -> R:
            async with self.client() as client:
                return await client.call(method, params)

        return asyncio.run(call())

    def flags(self) -> list[str]:
        """The arguments that lead another command, from any directory, to the same bridge."""
        flags = ["--url", self.address] if self.url or os.environ.get("BRIDGE_URL") else []
        if self.is_local and self.directory != home.default_data_dir():
            flags += ["--data-dir", str(self.directory.absolute())]
        return flags

    @cached_property
    def _announced(self) -> str:
        return _read_line(home.url_path(self.directory))


def _trusting(certificate: Path) -> ssl.SSLContext:
    """Trust in one certificate under any name: it is made out to the bridge's public one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # Not the rest of its chain, which vouches for other servers too.
    first = re.search(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", _read_line(certificate), re.DOTALL)
    try:
        context.load_verify_locations(cadata=first[0] if first else "")
    except (ssl.SSLError, ValueError, TypeError) as error:
        raise SetupError(f"`tls.cert`: there is no certificate in {certificate}") from error
    return context


def _read_line(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}") from error


def checked(params: P) -> P:
    """The params, once it is clear that the bridge would not call them ill-formed."""
    fields = msgspec.to_builtins(params)
    try:
        return msgspec.convert(fields, type(params))
    except msgspec.ValidationError as error:
        raise UsageError(f"{explain(error, fields, type(params))}.") from error


def text_argument(argument: str) -> str:
    """The argument, or stdin if it is `-`."""
    if argument != "-":
        return argument
    try:
        with open(0, encoding="utf-8-sig", newline="", closefd=False) as stdin:
            return stdin.read()
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"Cannot read stdin as UTF-8 text: {error}") from error


def json_argument(name: str, argument: str) -> Json:
    try:
        value = decode_json(argument.encode())
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{name} must be a JSON object. {error}") from error
    if not isinstance(value, dict):
        raise UsageError(f"{name} must be a JSON object.")
    return value
