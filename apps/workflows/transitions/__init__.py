"""Every change to the state of runs and steps. A run is locked before any of its jobs."""
