"""Webhooks."""

from contract.wire import Table


class WebhookSettings(Table):
    """One of the `[[webhooks]]` tables."""

    url: str
