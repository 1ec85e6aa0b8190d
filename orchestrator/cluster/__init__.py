"""Sharing the work between nodes. A bridge on SQLite is a cluster of one."""
