"""Suggested changes of policy, worked out from recent history."""
