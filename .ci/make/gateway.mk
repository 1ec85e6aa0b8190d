# The OpenClaw gateway, for tests/gateway.

TEST_TOOLS += openclaw
PIN_openclaw := openclaw@2026.9.6

# npm runs no install scripts here, and the gateway needs this one.
$(STAMPS)/openclaw: .ci/make/gateway.mk $(STAMPS)/node
	$(WITH_TOOLS) npm install --prefix $(TOOLS)/openclaw --no-audit --no-fund --ignore-scripts $(PIN_openclaw)
	$(WITH_TOOLS) HOME="$(CURDIR)/$(TOOLS)/openclaw" node $(TOOLS)/openclaw/node_modules/openclaw/scripts/postinstall-bundled-plugins.mjs
	@touch $@
