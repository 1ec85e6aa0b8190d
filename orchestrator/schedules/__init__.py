"""Running turns on a schedule."""
