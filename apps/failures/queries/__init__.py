"""Reading causes, decisions and retry statistics."""
