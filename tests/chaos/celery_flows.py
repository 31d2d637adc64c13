"""The Celery workload: single tasks, chains and chords, and what each of their tasks must come to."""

from itertools import count

ALWAYS = 999
POLICY = {"retry.local": 2}
# (weight, the task's arguments)
_SUCCEEDING = [
    (60, {}),
    (6, {"seconds": 0.5}),
    (1, {"seconds": 5}),
    (15, {"retries": 2}),
    (10, {"raises": 2}),
    (4, {"crashes": 1}),
]
# (the task's arguments, its options, what `.get()` raises)
_FAILING = [
    *[({"raises": ALWAYS}, {}, "Declined")] * 3,
    ({"retries": ALWAYS}, {}, "Declined"),
    *[({"crashes": ALWAYS}, {}, "WorkerLostError")] * 2,
    ({"seconds": 60}, {"time_limit": 0.3}, "TimeLimitExceeded"),
]
_EXPIRING = ({}, {"countdown": 600, "expires": 1}, "TaskRevokedError")


def draw_flows(dice, tasks):
    """Flows with at least so many tasks in all. Each step says whether it `runs`, and what `.get()` `gives`."""
    flows, numbers = [], count()
    while tasks > 0:
        flows.append(_flow(dice, next(numbers)))
        tasks -= len(flows[-1]["steps"])
    return flows


def _flow(dice, number):
    [size] = dice.choices([1, 3, 5], [5, 2, 2])
    is_chord, steps = size == 5, []
    failing = dice.randrange(max(1, size - 1)) if dice.random() < 0.25 else size
    for position in range(size):
        [kwargs] = dice.choices([kwargs for _, kwargs in _SUCCEEDING], [weight for weight, _ in _SUCCEEDING])
        is_member = is_chord and position < size - 1
        step = {"id": f"{number}.{position}", "kwargs": kwargs, "options": {}, "runs": True}
        if position == failing:
            step["kwargs"], step["options"], step["gives"] = dice.choice(_FAILING + [_EXPIRING] * (size == 1))
        elif position > failing and not is_member:
            step |= {"runs": False, "gives": "ChordError" if is_chord else steps[failing]["gives"]}
        else:
            step["gives"] = 1 if is_member else position + 1
            step["options"] = {"countdown": 5} if size == 1 and dice.random() < 0.1 else {}
        steps.append(step)
    return {"is_chord": is_chord, "steps": steps}
