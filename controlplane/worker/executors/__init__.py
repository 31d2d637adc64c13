"""The implementations of `interfaces.Executor`, which run assignments."""
