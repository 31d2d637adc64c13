"""Which task starts on which worker, and why the others wait."""
