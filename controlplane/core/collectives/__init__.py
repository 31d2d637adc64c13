"""The operations that a group's members take part in together."""
