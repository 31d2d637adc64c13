"""What the pages of workflows and runs draw: the graph of steps, their table, and the grid of steps by run."""
