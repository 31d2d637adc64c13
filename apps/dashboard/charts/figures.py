"""The charts that the Overview and the pages of a queue and an app show."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from apps.dashboard.charts.axes import DURATION, PERCENT
from apps.dashboard.charts.drawing import Chart, Marked, Series, Timeline, bars, lines
from apps.history.queries import OutcomeCounts, total
from apps.trends.queries.changes import Change
from apps.trends.queries.selection import Period
from apps.trends.queries.series import Percentiles, Trend
from controlplane.core.parsing.units import HOUR, MINUTE, format_duration

_LOOKS = {"succeeded": "successes", "retried": "retries", "failed": "failures"}
_NONE_ENDED = "No attempt ended in this time."


class _DemoMark(NamedTuple):
    at: datetime
    kind: str = "demo"
    sentence: str = "The demo data ends here."


def timeline(period: Period, changes: Sequence[Change], demo_until: datetime | None) -> Timeline:
    marks: list[Marked] = [*changes]
    if demo_until and period.start <= demo_until < period.end:
        marks.append(_DemoMark(demo_until))
    end = period.steps[-1] + timedelta(seconds=period.step)
    return Timeline([*period.steps, end], period.start, period.end, period.is_live, marks)


def attempts(title: str, counts: Sequence[OutcomeCounts], step: int, noun: str = "") -> Chart:
    whole = total(counts)
    series = [
        Series(name, look, [getattr(each, name) for each in counts], getattr(whole, name))
        for name, look in _LOOKS.items()
    ]
    per = {MINUTE: "minute", HOUR: "hour"}.get(step) or format_duration(step)
    return bars("attempts", title, f"{noun} per {per}".strip(), series, _NONE_ENDED)


def of_trend(trend: Trend, step: int) -> list[Chart]:
    steps = trend.steps
    depth = [
        Series("waiting", "waiting", [each.tasks_waiting for each in steps], is_filled=True),
        Series("running", "at-work", [each.tasks_running for each in steps]),
    ]
    rates = [None if each.failure_rate is None else 100 * each.failure_rate for each in steps]
    failing = [Series("retried or failed", "failures", rates, is_filled=True)]
    waits = _percentiles([each.wait for each in steps], trend.total.wait)
    run_times = _percentiles([each.run_time for each in steps], trend.total.run_time)
    return [
        attempts("Throughput", [each.ended for each in steps], step, "attempts"),
        lines("depth", "Depth", "tasks, on average", depth, "No samples were taken in this time."),
        lines("wait", "Wait", "from due to start", waits, "No attempt started in this time.", DURATION),
        lines("failure-rate", "Failure rate", "of attempts", failing, _NONE_ENDED, PERCENT),
        lines("run-time", "Run time", "of attempts", run_times, _NONE_ENDED, DURATION),
    ]


def _percentiles(steps: Sequence[Percentiles], whole: Percentiles) -> list[Series]:
    return [Series(name, name, [getattr(each, name) for each in steps], getattr(whole, name)) for name in whole._fields]
