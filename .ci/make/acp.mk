# Standard ACP clients for tests/acp, a reverse proxy for tests/operations, and the generated docs.

TEST_TOOLS += npm-acp-sdk npm-acpx nginx
PIN_acp-sdk := @agentclientprotocol/sdk@2.14.0 ws@8.18.3
PIN_acpx := acpx@0.19.1

$(STAMPS)/npm-acp-sdk $(STAMPS)/npm-acpx: .ci/make/acp.mk

# The machine's own nginx, or conda-forge's.
$(STAMPS)/nginx:
	@mkdir -p $(STAMPS)
	if found=$$(PATH="$$PATH:/usr/sbin" command -v nginx); then \
		mkdir -p $(TOOLS)/nginx/bin && ln -sf "$$found" $(TOOLS)/nginx/bin/nginx; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/$(TOOLS)/nginx" \
			--override-channels --channel conda-forge nginx; \
	else echo "Install nginx, or micromamba, which fetches it from conda-forge." >&2; exit 1; fi
	@touch $@

.PHONY: docs
docs: $(VENV)/dev.stamp
	$(BIN)/python -m tests.operations.method_reference
