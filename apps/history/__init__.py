"""Roll-ups, so that no page counts history, and the pruning of it."""
