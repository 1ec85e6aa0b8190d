# PostgreSQL, for tests/cluster and for the suites that run on both databases.

TEST_TOOLS += postgres
BENCH_TOOLS += postgres

$(STAMPS)/postgres: .ci/install-postgres
	sh .ci/install-postgres "$(CURDIR)/$(TOOLS)/postgres"
	@mkdir -p $(STAMPS) && touch $@

.PHONY: test-postgres
test-postgres: $(VENV)/dev.stamp $(STAMPS)/postgres
	$(WITH_TOOLS) $(PYTEST) --postgres --numprocesses=2 \
		tests/store tests/sessions tests/approvals tests/schedules tests/accounts $(ARGS)
