"""The launch delay of an array, whose tasks are made one after the other.

A draw is a share of `launch.delay`. The first task's is the least of n uniform draws, and the others are spaced
evenly over what is left, so each task's wait follows from the one before it.
"""


def first_draw(tasks: int, uniform: float) -> float:
    return float(1 - (1 - uniform) ** (1 / max(1, tasks)))


def next_draw(draw: float, unmade: int) -> float:
    return draw + (1 - draw) / (unmade + 1)


def due_after(draw: float, unmade: int, elapsed: float) -> int:
    """How many of the tasks after this one are due, once this share of the delay has passed."""
    return unmade if elapsed >= 1 else max(0, int((elapsed - draw) / (1 - draw) * (unmade + 1))) if draw < 1 else 0
