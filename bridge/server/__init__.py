"""The server: one port for the WebSocket and its HTTP fallback."""
