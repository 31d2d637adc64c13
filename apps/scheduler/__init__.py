"""The scheduler: the process that decides what runs where, and records what workers report.

Start at `loop.Scheduler.run_once`, which calls the steps of one pass in order. Most modules here are one such step.
"""
