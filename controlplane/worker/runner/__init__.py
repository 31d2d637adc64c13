"""Imports and calls an app's function, or a project's tasks, inside the user's interpreter.

That may be any Python from 3.10 on, with nothing of Mulligan installed. So this package uses only the standard library,
the project's own framework and relative imports, and the worker starts it by the path of `start.py`.
"""
