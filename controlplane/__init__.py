"""Mulligan's settings and everything that runs without Django."""

__version__ = "0.2.0"
