"""Hand-written SQL for the scheduler's hot path and for bulk submission. All other code uses Django's ORM."""
