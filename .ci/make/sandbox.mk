# Bubblewrap, for tests/sandbox and for the real agents, which are tested confined.

.PHONY: bubblewrap
tools: bubblewrap

AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

bubblewrap:
	@command -v bwrap >/dev/null \
	|| { $(AS_ROOT) apt-get update -qq && $(AS_ROOT) apt-get install -y -qq bubblewrap; }
