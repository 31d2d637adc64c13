"""Notifications, through an outbox: signed webhooks for programs, and messages for people through Apprise."""
