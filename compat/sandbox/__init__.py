"""Confining agents and the commands that are run for them."""
