"""The database. Only this package knows SQL."""
