"""Standard ACP, version 1, with the bridge as the agent. It translates and holds no rules."""
