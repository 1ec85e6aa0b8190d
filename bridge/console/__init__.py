"""The console: static files that make a browser an ordinary client of `/acp`."""
