"""Editing schedules, and submitting their jobs."""
