"""Attachments and artifacts: the files that go into a turn and come out of it."""
