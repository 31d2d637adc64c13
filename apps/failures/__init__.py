"""Failed attempts grouped by cause, and what retries have been worth."""
