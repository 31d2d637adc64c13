"""Policy edits and their previews, the removal of queues, and `apply` and `export`."""
