"""One Provider interface over agents, remote providers and gateways."""
