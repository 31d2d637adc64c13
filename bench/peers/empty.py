def work() -> None:
    """The function that does nothing."""
