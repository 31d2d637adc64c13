"""Editing notifications, and delivering their events."""
