"""Cron expressions: reading them, and finding their times."""
