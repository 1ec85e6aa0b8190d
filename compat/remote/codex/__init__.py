"""The Codex app-server, over WebSocket."""
