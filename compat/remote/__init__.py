"""Providers on other machines: standard ACP, another bridge, and the Codex app-server."""
