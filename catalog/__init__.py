"""Which providers exist, and whether they work."""
