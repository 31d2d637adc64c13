"""Editing workflows, starting and steering runs, and making the jobs of their steps."""
