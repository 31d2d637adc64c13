"""The messages between the scheduler and its workers, and their transport over Redis."""
