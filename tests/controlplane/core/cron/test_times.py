import re
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.core.cron.checks import read_cron, warnings
from controlplane.core.cron.times import ANY_TIME, in_words, read_zone, times_after, to_fire
from controlplane.core.parsing.errors import BadValue

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def times(expression, zone="UTC", since=ANY_TIME, count=40):
    return list(islice(times_after(expression, zone, since), count))


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("@midnight", "0 0 * * *"),
        ("@Annually", "0 0 1 1 *"),
        ("0 9 * * SAT-SUN", "0 9 * * 0,6"),
        ("0 9 * * mon-sun", "0 9 * * *"),
        ("0 9 * * 5-1,WED", "0 9 * * 0,1,3,5,6"),
        ("0 9 * * 7-2", "0 9 * * 0-2"),
        ("0 9 1 NOV-FEB *", "0 9 1 1,2,11,12 *"),
        ("58-1 22-6/4 30-2 * *", "0,1,58,59 2,6,22 1,2,30,31 * *"),
        ("0 9 ? * MON", "0 9 * * 1"),
        ("0 0 9 15 * ?", "0 9 15 * *"),
        ("*/60 */24 * */12 *", "0 0 * 1 *"),
        ("@minutely", "* * * * *"),
        ("0 9 * January,sept Monday-THUR", "0 9 * 1,9 1-4"),
        ("0 9 * * Saturday-Sunday", "0 9 * * 0,6"),
        ("0 9 * * Mon, Tues", "0 9 * * 1,2"),
        ("0 9 * * MON\N{EN DASH}FRI", "0 9 * * 1-5"),
        ("0 9 * * FRIL,friday#L,1#L", "0 9 * * 5L,1L"),
        ("0 9 */100,1-7 * MON", "0 9 * * MON#1"),
    ],
)
def test_common_spellings_are_read_without_a_warning(typed, plain):
    assert (times(read_cron(typed)), warnings(read_cron(typed))) == (times(plain), [])


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("@reboot", "submit a service"),
        ("@every 5m", "not an interval"),
        ("@dayly", '"@daily"'),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "in timezone"),
        ("30 2 * * * 2027", '"30 2 * * *"'),
        ("0 18 ? * MON-FRI *", '"0 18 ? * MON-FRI"'),
        ("0 0 12 * * ? *", '"0 0 12 * * ?"'),
        ("? * * * *", "Bad minute"),
        ("0 24 * * *", "Bad hour: it takes 0 to 23."),
        ("0 0 31 2 *", "that the month has"),
        ("0 9 * * MONTH", "SUN to SAT"),
        ("0 9 * *", "4 fields"),
        ("0-59/90 * * * *", '"0 * * * *"'),
        ("0 */36 * * *", '"0 0 * * *"'),
        ("0 */48 * * *", '"0 0 */2 * *"'),
        ("0 0 */45 * *", '"0 0 1 * *"'),
        ("0 0 1 JAN/18 *", '"0 0 1 1 *"'),
        ("0 0 * * */14", '"0 0 * * 0"'),
    ],
)
def test_what_cannot_work_is_refused_with_advice(typed, advice):
    with pytest.raises(BadValue, match=re.escape(advice)):
        read_cron(typed)


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("*/90 * * * *", 5400), ("15/120 * * * *", 7200), ("*/80 * * * *", 4800), ("*/90 * * * * *", 90)],
)
def test_the_expressions_offered_for_a_long_step_keep_its_interval(typed, seconds):
    with pytest.raises(BadValue) as refusal:
        read_cron(typed)
    offered = re.findall('"(.*?)"', str(refusal.value).partition("For every")[2])
    due = sorted(at for part in offered for at in times(read_cron(part), count=60))[:50]
    assert {(due[n + 1] - due[n]).total_seconds() for n in range(49)} == {seconds}


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("*/45 * * * *", "same as 0,45."),
        ("0 */5 * * *", "same as 0,5,10,15,20."),
        ("0 0 */10 * *", "same as 1,11,21,31."),
        ("0-30/45 * * * *", "same as 0."),
        ("0 22-2/8 * * *", "same as 22."),
        ("30 2 * * * *", 'give "30 2 * * *"'),
        ("0 9 1-7 * MON", "Celery"),
        ("0 0 9 ? * 2-6", "Quartz"),
    ],
)
def test_what_may_be_meant_otherwise_is_kept_with_a_warning(expression, said):
    [warning] = warnings(read_cron(expression))
    assert said in warning


@pytest.mark.parametrize("expression", ["*/15 */6 * */3 *", "0 9-17/5 * * *", "0 30 2 * * *", "0 0 9 ? * MON#2"])
def test_what_has_one_meaning_gets_no_warning(expression):
    assert warnings(read_cron(expression)) == []


def test_a_stored_long_step_is_offered_nothing_that_would_be_refused():
    [warning] = warnings("*/90 * * * * *")
    assert "Nomad" not in warning


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 0 1-31 * MON", "At 00:00 every day"),
        ("0 0 31 * *", "At 00:00 on the 31st day of every month"),
        ("0 0 */45 * *", "At 00:00 on the first day of every month"),
        ("0 0 * * */9", "At 00:00 on Sunday"),
        ("0 0 12 * *", "At 00:00 on the 12th day of every month"),
    ],
)
def test_the_words_say_what_happens(expression, words):
    assert in_words(expression) == words


@pytest.mark.parametrize(
    ("typed", "advice"),
    [("PST", "such as Europe/Berlin.$"), ("UTC+2", "Etc/GMT-2"), ("-05:00", r"Etc/GMT\+5"), ("berlin", "Did you mean")],
)
def test_a_wrong_zone_is_never_offered(typed, advice):
    with pytest.raises(BadValue, match=advice):
        read_zone(typed)


TERMS = [
    "*",
    "?",
    "0",
    "5",
    "7-2",
    "L",
    "LW",
    "5L",
    "SAT-SUN",
    "DEC-JAN/2",
    "*/7",
    "*/99",
    "3/0",
    "1#2",
    "FRIDAY#L",
    "JUNE-MARCH/11",
    "2027",
    "-",
    "\u00b2-1",
]


@given(
    st.lists(
        st.just("*") | st.lists(st.sampled_from(TERMS), min_size=1, max_size=2).map(",".join), min_size=5, max_size=7
    )
)
def test_any_fields_are_refused_or_can_be_said(fields):
    try:
        expression = read_cron(" ".join(fields))
    except BadValue:
        return
    assert in_words(expression)
    assert all(warning.startswith("cron: ") for warning in warnings(expression))


@pytest.mark.parametrize(
    ("expression", "zone", "since", "in_utc"),
    [
        ("0 30 2 * * *", "Europe/Berlin", "2027-03-27 12:00", ["28 01:00:00", "29 00:30:00"]),
        ("15 0,30 2 * * *", "Europe/Berlin", "2027-03-27 12:00", ["28 01:00:15", "29 00:00:15"]),
        ("0 30 2 * * *", "Europe/Berlin", "2027-10-30 12:00", ["31 00:30:00", "01 01:30:00"]),
        ("0 30 1 * * *", "America/New_York", "2027-11-07 06:10", ["08 06:30:00"]),
        ("0 0 0 * * *", "America/Santiago", "2027-09-04 12:00", ["05 04:00:00", "06 03:00:00"]),
        ("*/30 3 * * *", "Australia/Lord_Howe", "2027-10-02 12:00", ["02 16:00:00", "02 16:30:00"]),
    ],
)
def test_a_time_is_neither_skipped_nor_repeated_when_the_clocks_change(expression, zone, since, in_utc):
    assert [f"{at:%d %X}" for at in times(expression, zone, utc(since), len(in_utc))] == in_utc


CHANGES = [
    *[("Europe/Berlin", "2027-03-28 01:00"), ("Europe/Berlin", "2027-10-31 01:00")],
    *[("America/Santiago", "2027-09-05 04:00"), ("America/Santiago", "2027-04-04 03:00")],  # at midnight
    *[("Australia/Lord_Howe", "2027-10-02 15:30"), ("Australia/Lord_Howe", "2027-04-03 15:00")],  # by half an hour
    *[("Antarctica/Troll", "2027-03-28 01:00"), ("Antarctica/Troll", "2027-10-31 01:00")],  # by two hours
]
MINUTES = {"0": [0], "45": [45], "15,30": [15, 30], "*/20": [0, 20, 40]}
HOURS = {"0": [0], "1": [1], "2": [2], "3": [3], "23": [23], "1-3": [1, 2, 3], "*": range(24), "*/2": range(0, 24, 2)}


def by_watching_the_clock(minute, hour, zone, since, until):
    """Each real minute in turn. A fixed time is due when the wall clock first reaches or passes it."""
    at = since.replace(second=0) - 4 * HOUR
    furthest = at.astimezone(zone).replace(tzinfo=None)
    while (at := at + MINUTE) <= until:
        wall = at.astimezone(zone).replace(tzinfo=None)
        passed = [furthest + n * MINUTE for n in range(1, (wall - furthest) // MINUTE + 1)]
        furthest = max(furthest, wall)
        seen = [wall] if "*" in minute + hour else passed
        if at > since and any(time.minute in MINUTES[minute] and time.hour in HOURS[hour] for time in seen):
            yield at


@given(st.sampled_from(CHANGES), st.sampled_from(list(MINUTES)), st.sampled_from(list(HOURS)), st.integers(-9000, 9000))
def test_five_and_six_fields_agree_with_the_clock_around_a_change(change, minute, hour, seconds):
    zone, since = change[0], utc(change[1]) + timedelta(seconds=seconds)
    until = since + 26 * HOUR
    expected = list(by_watching_the_clock(minute, hour, ZoneInfo(zone), since, until))
    for expression in (f"{minute} {hour} * * *", f"0 {minute} {hour} * * *"):
        assert list(takewhile(lambda at: at <= until, times_after(expression, zone, since))) == expected


@given(st.sampled_from(CHANGES), st.sampled_from(list(MINUTES)), st.sampled_from(list(HOURS)), st.integers(-9000, 9000))
def test_after_an_outage_the_latest_time_fires(change, minute, hour, seconds):
    zone, now = change[0], utc(change[1]) + timedelta(seconds=seconds)
    due = list(by_watching_the_clock(minute, hour, ZoneInfo(zone), now - 30 * HOUR, now))
    assert to_fire(f"0 {minute} {hour} * * *", zone, due[0], now) == due[-1:]
