"""Editing schedules, and starting their jobs and runs."""
