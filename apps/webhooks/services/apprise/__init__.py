"""Messages through Apprise: checking its addresses, and sending in a process apart from the scheduler."""
