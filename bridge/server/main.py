"""Starting and stopping the server."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import uvicorn
import uvloop

from bridge import home
from bridge.config import check_against_host, config_path, listen_address, load_settings
from bridge.server.app import App
from bridge.server.banner import banner
from bridge.server.gate import Gate
from bridge.server.logs import configure_logs
from bridge.server.owner import TOKEN_VARIABLE, owner_tokens
from bridge.server.reload import reload_settings
from compat.process.orphans import sweep_orphans
from contract.accounts import OWNER, Caller, TokenListParams
from contract.errors import SetupError
from contract.settings import Settings
from orchestrator.clock import Clock
from orchestrator.core import Orchestrator, open_orchestrator
from orchestrator.locks import exclusive
from orchestrator.setup import Setup
from orchestrator.store.database import open_database

BACKLOG = 4096
# A link is dead after this many heartbeats without an answer.
MISSED_HEARTBEATS = 3
# The kernel drops a connection whose data has gone unacknowledged or unread for this long.
STALLED_MILLISECONDS = 120_000
# Longer than the usual proxy keeps an idle connection, so that the proxy closes first.
IDLE_HTTP_SECONDS = 75
CLOSING_SECONDS = 2


@dataclass(slots=True)
class Running:
    url: str
    core: Orchestrator
    # Set it while the bridge stops, to interrupt running turns at once.
    hurry: asyncio.Event = field(default_factory=asyncio.Event)


def serve(
    *,
    listen: str | None,
    config: Path | None,
    data_dir: Path | None,
    database: str | None,
    check: bool,
) -> None:
    """Run until SIGTERM or SIGINT. Raises `SetupError` if the bridge cannot start."""
    settings = load_settings(
        config, os.environ, listen=listen, data_dir=data_dir, database=database
    )
    file = config_path(config, os.environ)
    if check:
        _checked_setup(settings, os.environ, file)
        print(f"{file or 'The default configuration'} is valid.")
        return
    configure_logs()
    uvloop.run(_serve(settings, file))


async def _serve(settings: Settings, config_file: Path | None) -> None:
    stop = asyncio.Event()
    async with open_bridge(settings, os.environ, Clock(), config_file) as running:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: (running.hurry if stop.is_set() else stop).set()
            )
        asyncio.get_running_loop().add_signal_handler(
            signal.SIGHUP, reload_settings, running.core, config_file, os.environ
        )
        text = banner(
            running.url,
            Path(str(settings.data_dir)),
            running.core.catalog.states(),
            running.core.confinement.description,
            token_file=not os.environ.get(TOKEN_VARIABLE, "").strip(),
        )
        print(text, flush=True)
        if sys.stdout.isatty():
            link = await running.core.accounts.link(Caller(OWNER, "admin"), TokenListParams())
            print(f"Or open the console. This link works once:\n\n  {link.url}\n", flush=True)
        await stop.wait()


@asynccontextmanager
async def open_bridge(
    settings: Settings, environ: Mapping[str, str], clock: Clock, config_file: Path | None = None
) -> AsyncIterator[Running]:
    """A bridge that is serving. Leaving the block shuts it down in good order."""
    setup = _checked_setup(settings, environ, config_file)
    data_dir = setup.data_dir
    host, port = listen_address(settings.listen)
    with ExitStack() as held:
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(exclusive(data_dir / "lock", f"the data directory {data_dir}"))
            tokens = owner_tokens(setup)
        except OSError as error:
            raise SetupError(f"cannot use {error.filename}: {error.strerror}") from error
        listener = held.enter_context(_listen(host, port))
        url = _url(listener, settings)
        database = open_database(setup.store)
        held.callback(database.close)
        await sweep_orphans(data_dir)
        public_url = (settings.public_url or url).rstrip("/")
        async with open_orchestrator(setup, database, clock, public_url, tokens) as core:
            running = Running(url, core)
            home.url_path(data_dir).write_text(f"{running.url}\n")
            held.callback(home.url_path(data_dir).unlink, missing_ok=True)
            app = App(core, Gate(settings, listener.getsockname()[0]))
            server = _Server(_server_config(app, settings))
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield running
            finally:
                await core.drain(running.hurry)
                await app.say_farewell()
                server.stop.set()
                await serving


def _checked_setup(settings: Settings, environ: Mapping[str, str], file: Path | None) -> Setup:
    setup = Setup.of(settings, environ, file)
    check_against_host(settings, [state.id for state in setup.catalog.states()])
    return setup


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stop = asyncio.Event()

    async def main_loop(self) -> None:
        """Wakes once a second, for the Date header, where uvicorn's own polls ten times."""
        while not self.stop.is_set():
            await self.on_tick(0)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stop.wait(), 1)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The bridge handles signals itself: turns must end before the sockets close."""
        yield


def _server_config(app: App, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http="httptools",
        ws="websockets-sansio",
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ssl_certfile=settings.tls.cert if settings.tls else None,
        ssl_keyfile=settings.tls.key if settings.tls else None,
        backlog=BACKLOG,
        timeout_keep_alive=IDLE_HTTP_SECONDS,
        timeout_graceful_shutdown=CLOSING_SECONDS,
        # A message past the limit is refused with an error, which means reading it. One far past
        # the limit is not worth that, and closes the socket with code 1009.
        ws_max_size=settings.limits.request_bytes * 2,
        ws_ping_interval=settings.runtime.heartbeat,
        ws_ping_timeout=settings.runtime.heartbeat * MISSED_HEARTBEATS,
        ws_per_message_deflate=False,
    )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_MILLISECONDS)
        listener.bind((host, port))
        listener.listen(BACKLOG)
    except OSError as error:
        listener.close()
        problem = f"cannot listen on {host}:{port}: {error.strerror}"
        raise SetupError(f"{problem}. Choose another address with --listen.") from error
    return listener


def _url(listener: socket.socket, settings: Settings) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if settings.tls else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
