"""Serving the console's files. They hold no secret, so they need no token."""

from starlette.datastructures import Headers
from starlette.responses import Response


def console_response(path: str, headers: Headers) -> Response | None:
    """The page or asset at `path`, if it is the console's."""
    return None
