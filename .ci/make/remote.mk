# For tests/remote. The Codex app-server comes with the codex agent.

TEST_TOOLS += npm-stdio-to-ws
