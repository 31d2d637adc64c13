from datetime import timedelta

import pytest
from django.utils import timezone

from apps.scheduler.throttle import PassThrottle


@pytest.mark.parametrize(
    ("slots", "apart", "gaps"),
    [(1, 0.01, [0, 0, 0, 0, 0.05, 0.05]), (1, 0.2, [0] * 6), (6, 0.01, [0] * 6)],
    ids=["a flood that must wait", "a trickle that must wait", "a flood that can start"],
)
def test_only_a_flood_of_submissions_that_cannot_start_spaces_the_passes_out(rig, api, clock, slots, apart, gaps):
    def gap_after_a_submission():
        clock.shift(timedelta(seconds=apart))
        rig.submit()
        return spacing.min_gap(rig.scheduler.dispatcher, timezone.now(), was_woken=True)

    rig.join("w", slots=slots)
    spacing = PassThrottle()
    assert [gap_after_a_submission() for _ in gaps] == gaps
