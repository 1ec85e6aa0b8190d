# The browser and the accessibility checker, for tests/console.

TEST_TOOLS += chromium npm-axe-core
PIN_axe-core := axe-core@4.14.1

# It has no stamp file: the browser is the machine's, and may have gone since the last run.
.PHONY: $(STAMPS)/chromium screenshot bench-console
$(STAMPS)/chromium: | $(VENV)/dev.stamp
	@command -v chromium >/dev/null || { \
		echo "Installing Debian's chromium"; \
		as_root=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$as_root apt-get update -qq && $$as_root env DEBIAN_FRONTEND=noninteractive \
			apt-get install -y -qq --no-install-recommends chromium fonts-inter fonts-jetbrains-mono; }

# Redraws docs/console.png. ARGS="--all DIRECTORY" draws every view in both sizes and themes.
screenshot: $(STAMPS)/chromium
	$(OFFLINE) $(BIN)/python -m tests.console.screenshots $(ARGS)

bench-console: $(STAMPS)/chromium
	$(OFFLINE) $(BIN)/python -m tests.console.bench $(ARGS)
