"""The checks of `doctor` that look at this machine. They load the server's code."""

import asyncio
import os
import shlex
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog
from cryptography import x509
from msgspec.structs import replace

from bridge import home
from bridge.cli.findings import Finding, of_providers, of_sandbox
from bridge.config import check_against_host
from catalog.capabilities import capabilities
from compat.presets import PRESETS
from compat.presets.node import require_node
from contract.errors import SetupError
from contract.settings import MIB, Settings
from orchestrator.setup import Setup
from orchestrator.store.database import Location, open_database

PROBE_SECONDS = 90
LOW_DISK_BYTES = 1024 * MIB
FULL_DISK_BYTES = 64 * MIB
CERTIFICATE_NOTICE = timedelta(days=14)
CLOCK_SLACK_SECONDS = 60


def check_host(settings: Settings, file: Path | None, *, serving: bool) -> Iterator[Finding]:
    """A bridge that is `serving` has its own environment, so it answers for agents and sandbox."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    data_dir = Path(str(settings.data_dir))
    yield from _files(data_dir)
    yield _disk(data_dir)
    yield _node()
    with ExitStack() as stack:
        if not os.path.isdir(data_dir):  # noqa: PTH112 (Path's may raise)
            # Probes keep state in it, and looking should leave nothing behind.
            settings = replace(
                settings, data_dir=stack.enter_context(tempfile.TemporaryDirectory())
            )
        try:
            setup = Setup.of(settings, os.environ, file)
            check_against_host(settings, [state.id for state in setup.catalog.states()])
        except SetupError as error:
            remedy = f"Correct {file or 'the environment'}, then run `acp-bridge serve --check`."
            yield Finding("warn" if serving else "fail", "config", str(error), remedy)
            return
        yield Finding("ok", "config", f"{file or 'The default configuration'} is valid.")
        yield from _store(setup.store)
        if settings.tls:
            yield _certificate(Path(settings.tls.cert))
        if not serving:
            yield of_sandbox(setup.confinement.description)
            asyncio.run(_probe(setup))
            probes = capabilities(setup.catalog.states(), settings).provider_probe_summary
            yield from of_providers(probes, settings)


def _files(data_dir: Path) -> Iterator[Finding]:
    for subject, path, private in (
        ("data", data_dir, "700"),
        ("token file", home.token_path(data_dir), "600"),
    ):
        try:
            mode = stat.S_IMODE(path.stat().st_mode)
        except FileNotFoundError:
            if path == data_dir:
                yield Finding("note", subject, f"{path} will be made at the first start.")
            continue
        except OSError:
            mode = 0
        if not (mode and os.access(path, os.R_OK | (os.W_OK if path == data_dir else 0))):
            remedy = "Run as the bridge's user, or name another directory with --data-dir."
            yield Finding("fail", subject, f"This user cannot use {path}.", remedy)
        elif mode & 0o077:
            remedy = f"Run `chmod {private} {shlex.quote(str(path))}`."
            yield Finding("fail", subject, f"{path} is open to other users ({mode:o}).", remedy)
        else:
            yield Finding("ok", subject, f"{path} is private.")


def _disk(data_dir: Path) -> Finding:
    free = shutil.disk_usage(next(filter(os.path.exists, (data_dir, *data_dir.parents)))).free
    text = f"{free // MIB} MiB are free."
    if free >= LOW_DISK_BYTES:
        return Finding("ok", "disk", text)
    remedy = "Make room, delete old sessions, or set `[retention]`."
    return Finding("fail" if free < FULL_DISK_BYTES else "warn", "disk", text, remedy)


def _node() -> Finding:
    needs = {name: p.package.node for name, p in PRESETS.items() if p.package and p.package.node}
    name = max(needs, key=needs.__getitem__)
    try:
        found = require_node(name, needs[name])
    except SetupError as error:
        remedy = f"To install it, put Node {needs[name]} or newer first on PATH."
        return Finding("note", "node", str(error), remedy)
    return Finding("ok", "node", f"{found} will do for every agent.")


def _store(path: Location) -> Iterator[Finding]:
    if not isinstance(path, Path):
        try:
            open_database(path, visiting=True).close()
            yield Finding("ok", "store", f"The database {path.database} opens.")
        except SetupError as error:
            remedy = "Check the URL and the server. `acp-bridge serve` sets up an empty database."
            yield Finding("fail", "store", str(error), remedy)
        return
    try:
        written = path.stat()
    except OSError:
        yield Finding("note", "store", "It will be made at the first start.")
        return
    try:
        with closing(open_database(path, visiting=True)):
            yield Finding("ok", "store", f"{path} opens, and has {written.st_size // MIB} MiB.")
    except SetupError as error:
        remedy = "`acp-bridge serve` upgrades an older store. Restore a damaged one from a backup."
        yield Finding("fail", "store", str(error), remedy)
    if (behind := written.st_mtime - time.time()) > CLOCK_SLACK_SECONDS:
        text = f"It is {behind:.0f} s before the store's last write, so timeouts will be late."
        yield Finding("warn", "clock", text, "Turn on time synchronisation.")


def _certificate(path: Path) -> Finding:
    ends = x509.load_pem_x509_certificate(path.read_bytes()).not_valid_after_utc
    left = ends - datetime.now(UTC)
    text = f"The certificate's last day is {ends:%Y-%m-%d}."
    if left > CERTIFICATE_NOTICE:
        return Finding("ok", "tls", text)
    remedy = f"Renew {path}, and restart the bridge."
    return Finding("warn" if left > timedelta() else "fail", "tls", text, remedy)


async def _probe(setup: Setup) -> None:
    probing = asyncio.create_task(setup.catalog.probe_forever())
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                while any(state.probing for state in setup.catalog.states()):
                    await setup.catalog.changed()
    finally:
        probing.cancel()
        await asyncio.wait([probing])
