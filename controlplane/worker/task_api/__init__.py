"""The calls that a running task can make to its worker, such as `ready` and `checkpoint`."""
