"""Points each real agent at the scripted model, with a scratch home and dummy keys.

Nothing here makes an agent ask: that is the job of the presets under test.
"""

import json
import os
import socket
from pathlib import Path

AGENTS = ("codex", "opencode", "gemini", "hermes", "claude")

# A model other than the configured one: its name for the bridge, and part of its name in requests.
OTHER_MODEL = {
    "codex": ("gpt-6.2-sol", "gpt-6.2-sol"),
    "opencode": ("stub/stub-b", "stub-b"),
    "gemini": ("gemini-2.5-flash-lite", "flash-lite"),
    "hermes": ("custom:stub-b", "stub-b"),
    "claude": ("haiku", "haiku"),
}

CODEX_CONFIG = """\
model = "gpt-5.5"
model_provider = "stub"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = {{ plugins = false, remote_plugin = false, apps = false }}
[model_providers.stub]
name = "stub"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "STUB_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"""


def require_loopback_only():
    interfaces = [name for _, name in socket.if_nameindex()]
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, f"Real agents run only with no network, but there is {interfaces}."


def installed_agents():
    """The directory that `make test-all` installed the agents into."""
    return Path(os.environ["ACP_BRIDGE_TOOLS"], "agents")


def write_files(root, files):
    """Write text, or JSON that is merged into what the file holds."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str):
            content = json.dumps((json.loads(path.read_text()) if path.exists() else {}) | content)
        path.write_text(content)


def write_program(path, text, interpreter="/bin/sh"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{text}\n")
    path.chmod(0o755)


def offline_env(agent):
    """Keeps the agent from waiting for a network that is not there."""
    return {
        "opencode": {
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "npm_config_offline": "true",
        },
        "claude": {"CLAUDE_CODE_MAX_RETRIES": "0", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    }.get(agent, {})


def configure(agent, home, url):
    """Write the agent's own configuration into `home`, and return the variables that it needs."""
    files, env = _configuration(agent, url)
    write_files(home, files)
    return env | offline_env(agent)


def _configuration(agent, url):
    match agent:
        case "codex":
            return {".codex/config.toml": CODEX_CONFIG.format(url=url)}, {"STUB_API_KEY": "dummy"}
        case "opencode":
            provider = {
                "npm": "@ai-sdk/openai-compatible",
                "models": {"stub-a": {}, "stub-b": {}},
                "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
            }
            config = {"model": "stub/stub-a", "enabled_providers": ["stub"], "share": "disabled"}
            # OpenCode writes this key into a file that lacks it.
            config["$schema"] = "https://opencode.ai/config.json"
            return {".config/opencode/opencode.json": config | {"provider": {"stub": provider}}}, {}
        case "gemini":
            settings = {
                "general": {"enableAutoUpdate": False, "maxAttempts": 1},
                "privacy": {"usageStatisticsEnabled": False},
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "model": {"name": "gemini-2.5-pro"},
            }
            files = {".gemini/settings.json": settings, ".gemini/.env": "GEMINI_API_KEY=dummy\n"}
            return files, {"GOOGLE_GEMINI_BASE_URL": url}
        case "hermes":
            model = {"provider": "custom", "default": "stub-a", "context_length": 128000}
            config = {
                "model": model | {"base_url": f"{url}/v1", "api_key": "dummy"},
                "model_catalog": {"enabled": False},
                "security": {"tirith_enabled": False, "allow_lazy_installs": False},
                "auxiliary": {"title_generation": {"enabled": False}},
                "agent": {"api_max_retries": 1},
            }
            return {
                ".hermes/config.yaml": config,
                ".hermes/models_dev_cache.json": {"stub": {}},
                ".hermes/cache/openrouter_model_metadata.json": {"stub": {}},
            }, {}
        case "claude":
            return {}, {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": url}
