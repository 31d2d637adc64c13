"""Runs a Celery app's tasks with that app's own Celery, which may be any release from 5.3 to 5.7."""
