"""Webhook deliveries that are still owed."""
