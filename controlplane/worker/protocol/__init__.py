"""The worker's side of the protocol with the scheduler: orders come in, and reports and heartbeats go out."""
