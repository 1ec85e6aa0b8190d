"""The edge: server, dispatch, configuration, client and command line."""
