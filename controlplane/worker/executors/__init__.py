"""Runs assignments, as programs or as functions."""
