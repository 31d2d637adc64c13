import pytest

from controlplane.core.parsing import units
from controlplane.core.parsing.celery_rates import celery_rate
from controlplane.core.parsing.errors import BadValue


@pytest.mark.parametrize(
    ("written", "ours"),
    [
        *[("10/m", "10/m"), ("100/h", "100/h"), ("0.5/s", "1/2s"), ("2.5/m", "5/2m"), ("7", "7/s"), ("0.1", "1/10s")],
        *[(str(1 / 3), "1/3s"), ("1e-9/s", "1/d"), ("0.01/h", "1/d"), ("999999.5", "999999/s")],
    ],
)
def test_a_rate_keeps_its_spacing_and_can_be_read_back(written, ours):
    assert celery_rate(written) == units.rate(ours)


@pytest.mark.parametrize("written", [None, "", "0", "0/m", "1e9/s"])
def test_no_limit(written):
    assert celery_rate(written) is None


@pytest.mark.parametrize("written", ["fast", "10/min", "nan", "inf/s"])
def test_what_is_no_rate_is_refused(written):
    with pytest.raises(BadValue, match="such as 10/m"):
        celery_rate(written)
