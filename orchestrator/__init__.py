"""The one entry for all work: sessions, approvals, accounts and their store."""
