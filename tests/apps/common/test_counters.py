from datetime import UTC, datetime

from apps.common.counters import increment
from apps.history.models import Activity

KEYS = ("of", "span", "slot", "name", "job_queue")
SLOT = datetime(2030, 1, 1, tzinfo=UTC)


def test_amounts_add_up_and_leave_other_rows_and_fields_alone(db):
    a, b, hourly_a, hourly_b = (("queue", span, SLOT, name, name) for span in (60, 3600) for name in "ab")
    increment(Activity, KEYS, {a: {"succeeded": 1, "failed": 2}, b: {"succeeded": 3}, hourly_a: {"retried": 4}})
    increment(Activity, KEYS, {a: {"succeeded": 10}, hourly_b: {"retried": 20}})
    stored = {row[:5]: row[5:] for row in Activity.objects.values_list(*KEYS, "succeeded", "retried", "failed")}
    assert stored == {a: (11, 0, 2), b: (3, 0, 0), hourly_a: (0, 4, 0), hourly_b: (0, 20, 0)}
