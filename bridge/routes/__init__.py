"""Which code answers each method, one file to a domain. The rules are in the orchestrator."""
