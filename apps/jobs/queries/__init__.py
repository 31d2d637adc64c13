"""Reading jobs and the cluster that runs them. Nothing here writes."""
