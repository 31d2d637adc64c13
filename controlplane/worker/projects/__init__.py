"""A worker's project: a Celery app or a Django site, whose tasks it runs in place of programs and functions."""
