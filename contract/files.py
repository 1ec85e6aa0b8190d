"""Files that come with a prompt, and files that a turn leaves behind."""

from typing import Annotated, Literal

import msgspec

from contract.wire import Count, Params, Sparse

# The desktop app knows this path, and proxies in front of it let it through.
DOWNLOAD_PATH = "/artifacts/openclaw/download"


class InlineAttachment(Params):
    name: Annotated[str, msgspec.Meta(max_length=4096)]
    # Base64, or a data URL.
    content: str
    mime_type: Annotated[str, msgspec.Meta(max_length=256, pattern=r"^[ -~]*$(?!\n)")] = ""
    # Checked if given.
    size_bytes: Count | None = None
    sha256: str = ""
    # A path on the client's machine. It is never opened.
    source_path: str | None = None


class Artifact(Sparse, kw_only=True):
    relative_path: str
    label: str
    content_type: str
    size_bytes: int
    download_url: str
    # Only for a small file, which comes with its content.
    encoding: Literal["base64"] | None = None
    content: str | None = None
    sha256: str | None = None
