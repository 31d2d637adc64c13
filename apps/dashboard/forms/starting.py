"""The forms that start work: a job or a run, new or like an earlier one."""

import uuid
from collections.abc import Mapping
from typing import Any

from django import forms

from apps.catalog.models import App
from apps.dashboard.forms.base import ServiceForm
from apps.dashboard.forms.jobs import JobForm
from apps.dashboard.forms.merge import Merge
from apps.dashboard.forms.parameters import ParametersForm
from apps.jobs.models import Job
from apps.jobs.queries.resubmission import items_of, submission_of
from apps.workflows.models import Workflow


class _Starting(ServiceForm):
    key = forms.CharField(widget=forms.HiddenInput, max_length=64, initial=lambda: uuid.uuid4().hex)
    version = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: Any, subject: str, version: object) -> None:
        self._subject, self._is_outdated = subject, bool(data and data.get("version") not in (None, "", str(version)))
        if data is not None:
            data = data.copy()
            data["version"] = version  # so that the next try goes through
        super().__init__(data, initial={"version": version})

    def clean(self) -> None:
        if self._is_outdated:
            self.add_error(
                None, f"Nothing was started: {self._subject} changed after you opened this. Check the fields."
            )

    def key_for(self, body: object) -> str:
        """A second click starts nothing. With the body in the key, going back and changing a value does."""
        return uuid.uuid5(uuid.NAMESPACE_OID, f"{self.cleaned_data['key']} {body!a}").hex


def _over(given: Mapping[str, Any], shown: dict[str, Any], typed: dict[str, Any]) -> dict[str, Any]:
    """What is left alone stays exactly as it was given. A parameter that is not text is read anew, for a new type."""
    texts = {name: value for name, value in given["params"].items() if isinstance(value, str)}
    return dict(Merge()(shown, typed, shown, {**given, "params": shown["params"] | texts}))


class SubmitForm(_Starting, JobForm):
    def __init__(self, data: Any, app: App, queues: list[str], job: Job | None = None) -> None:
        """With a job, it is filled from that."""
        super().__init__(data, f"app {app}", app.definition.number)
        self.job = job
        self._given: dict[str, Any] = submission_of(job) if job else {"queue": app.definition.parsed.queue}
        self._items = self._given[job.kind].get("size", 0) if job and job.has_items else 0
        self.add_job(app, queues, self._given if job or self._given["queue"] in queues else {}, self._items)

    def body(self) -> dict[str, Any]:
        return self.job_body()

    def submission(self) -> dict[str, Any]:
        if not self.job:
            return self.body()
        job = _over(self._given | {"app": self.app.name}, self.untouched_body(), self.body())
        if self._items:
            job[self.job.kind] = job[self.job.kind] | {"items": items_of(self.job, self._items)}
        return job


class StartForm(_Starting, ParametersForm):
    def __init__(self, data: Any, workflow: Workflow, earlier: Mapping[str, Any]) -> None:
        """`earlier` holds the values of a run that is to be repeated."""
        super().__init__(data, f"workflow {workflow}", workflow.updated_at.isoformat())
        self._earlier = earlier
        self.add_parameters(workflow.parameters, earlier)

    def body(self) -> dict[str, Any]:
        return {"params": self.params()}

    def submission(self) -> dict[str, Any]:
        return _over({"params": self._earlier}, self.untouched_body(), self.body())
