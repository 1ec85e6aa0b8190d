"""The `session.*` methods of another bridge, over WebSocket or HTTP."""
