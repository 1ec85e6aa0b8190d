"""Holding risky actions until the right person decides."""
