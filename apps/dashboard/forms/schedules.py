import json
from typing import Any

from apps.dashboard.forms.base import ServiceForm, choice, text
from apps.schedules.models import Schedule
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import FieldErrors


class ScheduleForm(ServiceForm):
    name = text("Name", required=True)
    cron = text(
        "Cron",
        "Minute, hour, day, month and weekday. A sixth field goes first, for seconds.",
        "30 2 * * *",
        required=True,
    )
    timezone = text("Time zone", "Such as Europe/Berlin.", "UTC")
    overlap = choice("If the last job is unfinished", Schedule.Overlap.values)
    job = text("Job", "JSON, as it is submitted over REST.", '{"app": "report", "params": {}}', 8, required=True)

    def __init__(self, data: Any, schedule: Schedule | None) -> None:
        stored = vars(schedule) | {"job": json.dumps(schedule.job, indent=2, ensure_ascii=False)} if schedule else {}
        super().__init__(data, initial=stored)
        self.fields["name"].disabled = schedule is not None

    def body(self) -> dict[str, Any]:
        typed, errors = self.cleaned_data, FieldErrors()
        with errors.at("job"):
            job = values.load_json(typed["job"].encode())
        errors.raise_any()
        return typed | {"job": job, "timezone": typed["timezone"] or "UTC"}
