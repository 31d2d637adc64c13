"""Signed notices to other systems, through an outbox."""
