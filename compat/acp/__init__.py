"""One client for version 1 of the Agent Client Protocol, over any transport."""
