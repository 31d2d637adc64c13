"""Mulligan's settings and everything that runs without Django."""

__version__ = "0.1.0"
