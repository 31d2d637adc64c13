"""Workflows: the references in their steps, the graph that the steps form, and when a step runs."""
