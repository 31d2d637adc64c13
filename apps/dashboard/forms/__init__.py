"""Forms only gather text. The services check it, and their faults are shown beside the fields."""
