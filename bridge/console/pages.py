"""Serving the console's files. They hold no secret, so they need no token."""

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from starlette.datastructures import Headers
from starlette.responses import Response

ASSET_PREFIX = "/console/"

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser itself refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
    # Kept but always revalidated, so that an upgrade never mixes old modules with new.
    "cache-control": "no-cache",
    "vary": "Accept",
}


class _File(NamedTuple):
    body: bytes
    media_type: str
    etag: str

    @classmethod
    def of(cls, body: bytes, media_type: str) -> "_File":
        return cls(body, media_type, f'"{hashlib.sha256(body).hexdigest()[:32]}"')


def console_response(path: str, headers: Headers) -> Response | None:
    """The page or asset at `path`, if it is the console's."""
    wants_page = path == "/" and "text/html" in headers.get("accept", "").lower()
    file = _files().get(path) if wants_page or path.startswith(ASSET_PREFIX) else None
    if file is None:
        return None
    own = _HEADERS | {"etag": file.etag}
    if file.etag in headers.get("if-none-match", ""):
        return Response(status_code=304, headers=own)
    return Response(file.body, headers=own, media_type=file.media_type)


@cache
def _files() -> dict[str, _File]:
    """Everything that is served, by its URL path. A request's path never reaches the disk."""
    assets = {
        ASSET_PREFIX + path.relative_to(_STATIC).as_posix(): _File.of(path.read_bytes(), kind)
        for path in sorted(_STATIC.rglob("*"))
        if (kind := _MEDIA_TYPES.get(path.suffix))
    }
    # Naming every module at once saves a round trip for each level of imports.
    modules = (url for url in assets if url.endswith(".js"))
    preloads = "".join(f'<link rel="modulepreload" href=".{url}">' for url in modules)
    page = (_STATIC / "index.html").read_bytes().replace(b"<!-- modules -->", preloads.encode())
    return assets | {"/": _File.of(page, "text/html")}
