"""Wire types, events, errors, settings and state tables. Nothing here does I/O."""
