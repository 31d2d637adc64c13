"""Tasks' output: masked, cut into chunks, and kept on disk until the scheduler has stored it."""
