"""Example apps and queues, and a trickle of real jobs, for `mulligan up --demo`."""
