"""Editing webhooks, and delivering their events."""
