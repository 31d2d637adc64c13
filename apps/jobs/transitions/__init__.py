"""The only code that changes the state of jobs, tasks and attempts.

Each change locks its jobs first, in the order of their ids, and writes the history in the same transaction.
"""
