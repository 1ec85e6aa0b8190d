"""The bridge's own log, on stderr: readable on a terminal and JSON anywhere else."""

import logging
import os
import sys
from collections import deque
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor

RECENT_LINES = 200

# Each with the user that it is about, if any.
_recent: deque[tuple[str | None, str]] = deque(maxlen=RECENT_LINES)


def recent_lines(user: str | None) -> list[str]:
    """The end of the log, without tracebacks: all of it, or what is about one user."""
    return [line for about, line in list(_recent) if user in (None, about)]


def _keep(logger: object, level: str, entry: EventDict) -> EventDict:
    details = entry.keys() - {"timestamp", "level", "event", "exc_info"}
    words = [entry["timestamp"], entry["level"], entry["event"]]
    line = " ".join(words + [f"{key}={str(entry[key])!r}" for key in sorted(details)])
    _recent.append((entry.get("user"), line))
    return entry


class _Stderr:
    """A log on a full disk, or one whose reader has gone, must not take the bridge down."""

    def msg(self, line: str) -> None:
        with suppress(OSError):
            os.write(2, f"{line}\n".encode(errors="backslashreplace"))

    info = warning = error = exception = critical = msg


def configure_logs() -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    # Plain tracebacks, because the rich ones print local variables, and so tokens and prompts.
    render: list[Processor] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[*shared, _keep, *render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _Stderr(),
    )
    libraries = logging.StreamHandler(sys.stderr)
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)
