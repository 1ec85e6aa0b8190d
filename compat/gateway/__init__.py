"""The OpenClaw gateway as a provider."""
