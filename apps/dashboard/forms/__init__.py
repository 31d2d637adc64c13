"""Forms only gather text. The services check it, and their errors are shown beside the fields."""
