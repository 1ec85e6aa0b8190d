"""Picks the target of a turn."""
