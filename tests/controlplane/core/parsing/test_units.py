import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.core.parsing import units
from controlplane.core.parsing.errors import BadValue


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        *[(0, 0), (1.5, 1.5), ("90", 90), (" 2.5 ", 2.5), ("250ms", 0.25), ("1.5s", 1.5), ("2 min", 120)],
        *[("1h30m", 5400), ("1H 30M", 5400), ("30 d", 2_592_000), ("2\u00a0Hours", 7200), (".5s", 0.5)],
        *[("1M30S", 90), ("1:30:00", 5400), ("36:00:00", 129_600), ("0:00:01.5", 1.5), ("2-06:00:00", 194_400)],
        *[("2-06:30", 196_200), ("PT5M", 300), ("pt0.5s", 0.5), ("P1DT2H", 93_600), ("P2W", 1_209_600)],
        *[("1 day, 2:00:00", 93_600), ("2 days 06:00:00", 194_400), ("1 02:00:00", 93_600), ("2wk", 1_209_600)],
        *[("1 hour and 30 minutes", 5400), ("1d, 2h, and 1s", 93_601)],
    ],
)
def test_durations_are_read_as_people_type_them(typed, seconds):
    assert units.duration(typed) == seconds


@pytest.mark.parametrize(
    "typed",
    [
        -1,
        "-1s",
        "",
        "s",
        "1h30",
        "1,5s",
        "1 month",
        "nan",
        float("nan"),
        float("inf"),
        True,
        None,
        [1],
        "99999d",
        10**400,
        *("1:90:00", "5-10", "P", "PT", "-PT5M", "P9999D", f"P{'9' * 90}W"),
    ],
)
def test_other_things_are_not_durations(typed):
    with pytest.raises(BadValue):
        units.duration(typed)


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        *[("1M", "1m or 30d"), (" 6 M", "6m or 180d"), ("1M15d", "1m or 30d"), ("1:30", "1h30m or 1m30s")],
        *[("3mo", "90d"), ("1 Year", "365d"), ("1y6mo", "545d"), ("P1M", "30d"), ("P1Y2D", "367d")],
    ],
)
def test_a_duration_of_more_than_one_length_is_refused_with_spellings_that_work(typed, advice):
    with pytest.raises(BadValue, match=f" {advice}.$"):
        units.duration(typed)


@pytest.mark.parametrize(
    ("typed", "count"),
    [
        (512, 512),
        ("512MiB", 2**29),
        ("2 GB", 2 * 10**9),
        ("1.5gib", 3 * 2**29),
        ("4G", 2**32),
        ("512m", 2**29),
        ("8Mb", 8 * 10**6),
    ],
)
def test_sizes_are_read_as_people_type_them(typed, count):
    assert units.size(typed) == count


@pytest.mark.parametrize(
    ("typed", "written"), [("10/s", "10/s"), ("5 / 2 min", "5/2m"), ("100/Hour", "100/h"), ("3/1h30m", "3/1h30m")]
)
def test_rates_have_one_spelling(typed, written):
    assert str(units.rate(typed)) == written
    assert units.rate(written) == units.rate(typed)


@pytest.mark.parametrize(
    "typed", ["10", 10, "0/s", "1.5/s", "10/", "10/0s", "1/2d", "ten/s", "10/M", "10/2M", "10/1:30"]
)
def test_other_things_are_not_rates(typed):
    with pytest.raises(BadValue):
        units.rate(typed)


@given(st.integers(0, units.LONGEST * 10**6).map(lambda microseconds: microseconds / 10**6))
def test_a_written_duration_reads_back(seconds):
    assert units.duration(units.write_duration(seconds)) == seconds


@given(st.integers(0, 2**50))
def test_a_written_size_reads_back(count):
    assert units.size(units.write_size(count)) == count


@pytest.mark.parametrize(
    ("seconds", "said"),
    [
        (0, "0 s"),
        (0.25, "250 ms"),
        (0.9999, "1 s"),
        (62, "62 s"),
        (150, "2 min 30 s"),
        (3599.9, "1 h"),
        (3 * 86400, "3 d"),
    ],
)
def test_durations_are_rounded_for_sentences(seconds, said):
    assert units.format_duration(seconds) == said
