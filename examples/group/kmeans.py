"""k-means over partitions. Each member sums its points by nearest centre; the driver moves the centres."""

import math
import os
import random

from mulligan import current_task, map_reduce_update

TRUE_CENTRES = [(0, 0), (5, 1), (2, 6)]


def load(partition: int) -> list[tuple[float, float]]:
    """Stands for reading a file: a partition always gives the same points."""
    draws = random.Random(partition)
    return [(draws.gauss(x, 1), draws.gauss(y, 1)) for x, y in draws.choices(TRUE_CENTRES, k=2000)]


def initial() -> list[list[float]]:
    return [[0, 0], [0.1, 0], [0, 0.1]]


def sum_by_centre(centres: list[list[float]]) -> list[float]:
    totals = [0.0] * 3 * len(centres)
    for point in points:
        nearest = min(range(len(centres)), key=lambda centre: math.dist(point, centres[centre]))
        for offset, value in enumerate((*point, 1)):
            totals[3 * nearest + offset] += value
    return totals


def move_centres(centres: list[list[float]], totals: list[float], number: int) -> tuple[list[list[float]], bool]:
    sums = zip(totals[0::3], totals[1::3], totals[2::3], centres, strict=True)
    moved = [[x / count, y / count] if count else centre for x, y, count, centre in sums]
    shift = max(map(math.dist, centres, moved))
    print(f"Round {number}: the centres moved by up to {shift:.6f}", flush=True)
    return moved, shift == 0 or number == 100


task = current_task()
# Loading comes before the first collective, so a member that fails here is replaced alone.
points = [] if task.is_driver else load(int(os.environ["MULLIGAN_PARAM_PARTITION"]))
task.set_result({"centres": map_reduce_update(initial, sum_by_centre, move_centres)})
