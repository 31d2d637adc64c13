"""What follows a failure: retries, backoff, limits, and the causes that failures share."""
