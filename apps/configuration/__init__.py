"""Queues, apps, policies and schedules as one document."""
