"""What a person sees when the server starts. It names the token's place, never the token."""

import json
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from bridge import home
from bridge.server.owner import TOKEN_VARIABLE
from bridge.version import build_info
from contract.providers import ProviderState


def banner(
    url: str, data_dir: Path, providers: Sequence[ProviderState], sandbox: str, *, token_file: bool
) -> str:
    real = [provider for provider in providers if provider.metadata.automatic]
    found = [provider.id for provider in real if provider.health.status != "missing"]
    missing = [provider.id for provider in real if provider.health.status == "missing"]
    program = _program()
    place = "" if data_dir == home.default_data_dir() else f" --data-dir {_quote(data_dir)}"
    token = f"$(cat {_quote(home.token_path(data_dir))})" if token_file else f"${TOKEN_VARIABLE}"
    header = f'"Authorization: Bearer {token}"'
    params = {"taskPrompt": "Say hello"} | ({} if found else {"provider": "demo"})
    call = {"jsonrpc": "2.0", "id": 1, "method": "session.start", "params": params}
    request = _quote(json.dumps(call, separators=(",", ":")))
    lines = [
        f"acp-bridge {build_info().version} is listening on {url}",
        f"  Data:    {data_dir}",
        f"  Sandbox: {sandbox}",
        f"  Agents:  {', '.join(found) or 'none found; demo needs no model'}",
    ]
    if missing:
        lines.append(f"  Missing: {', '.join(missing)} ({program} agent install NAME{place})")
    lines += [
        "",
        "Send a task with any of these:",
        "",
        f"  {program} run 'Say hello'{'' if found else ' --provider demo'}{place}",
        f"  curl -N {url}/acp/rpc -H {header} -H 'Accept: text/event-stream' -d {request}",
        f"  wscat -c ws{url.removeprefix('http')}/acp -H {header} -w 60 -x {request}",
        "",
    ]
    return "\n".join(lines)


def _program() -> str:
    """How to run this very installation from a shell."""
    own = Path(sys.executable).with_name("acp-bridge")
    if not own.exists():
        return "acp-bridge"
    on_path = shutil.which("acp-bridge")
    return "acp-bridge" if on_path and own.samefile(on_path) else _quote(own)


def _quote(text: object) -> str:
    return shlex.quote(str(text))
