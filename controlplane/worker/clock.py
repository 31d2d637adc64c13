"""The clock by which a worker measures timeouts and its lease."""

import time
from functools import partial

# Monotonic seconds that, where the system allows, go on while the machine sleeps.
clock = partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
