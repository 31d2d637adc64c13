import math
from collections import Counter
from random import Random

import pytest

from controlplane.core.histograms import ERROR, SHORTEST, add_packed, bucket_of, format_estimate, packed, percentiles


@pytest.mark.parametrize("seed", range(20))
def test_a_percentile_of_histograms_that_were_added_up_is_within_the_stated_error(seed):
    random, whole, durations = Random(seed), {}, []
    for _ in range(random.randint(1, 9)):
        centre = random.uniform(-9, 9)
        part = [random.lognormvariate(centre, 2) for _ in range(random.randint(1, 200))]
        add_packed(whole, packed(Counter(map(bucket_of, part))))
        durations = sorted([*durations, *part])
    exact = [durations[math.ceil(len(durations) * percent / 100) - 1] for percent in (50, 95, 99)]
    assert percentiles(whole, (50, 95, 99)) == pytest.approx(exact, rel=ERROR, abs=SHORTEST)


def test_no_duration_gives_no_percentile_and_a_clock_that_went_back_gives_zero():
    assert (percentiles({}, [50]), percentiles({bucket_of(-3): 1}, [50])) == ([None], [0])


def test_an_estimate_has_two_digits():
    texts = {0: "0 ms", 0.1234: "120 ms", 0.999: "1 s", 10.12: "10 s", 205: "3.4 min", 7300: "2 h", 900_000: "10 d"}
    assert {seconds: format_estimate(seconds) for seconds in texts} == texts
