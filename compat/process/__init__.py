"""Local agent processes: their environment, their pipes, and the end of all that they start."""
