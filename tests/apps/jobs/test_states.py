import re
from pathlib import Path

import pytest
from django.db import DatabaseError, IntegrityError, transaction

from apps.common.read_only import read_only
from apps.jobs.models import UNFINISHED, Attempt, Job, Task
from apps.jobs.models.states import MOVES, IllegalMove
from apps.jobs.transitions.unit_of_work import unit_of_work


@pytest.fixture
def finished(rig):
    worker = rig.join("w")
    job = rig.submit()
    worker.finish()
    return job


def test_the_diagram_in_the_docs_shows_every_move_of_a_job_and_no_other():
    diagram = (Path(__file__).parents[3] / "docs/jobs.md").read_text().split("stateDiagram-v2")[1].split("```")[0]
    drawn = {
        (before, after)
        for source, after in re.findall(r"(\w+) --> (\w+)", diagram)
        for before in (UNFINISHED if source == "unfinished" else [source])
    }
    assert drawn == {(before, after) for before, targets in MOVES["job"].items() for after in targets}


def test_a_move_that_is_not_in_the_table_raises(rig, finished):
    with unit_of_work([finished], rig.now) as changes:
        [task] = changes.tasks(job=finished)
        with pytest.raises(IllegalMove, match="A job cannot go from succeeded to failed"):
            changes.end(task.job, "failed", "rule", "")
        with pytest.raises(IllegalMove, match="A task cannot go from succeeded to running"):
            changes.move(task, "running")
    with pytest.raises(IllegalMove, match="from ended to ended"):
        Attempt.objects.get().end(rig.now, "lost")
    assert Task.objects.move("cancelled") == 0


def test_a_field_that_a_move_would_not_store_is_an_error(rig, api):
    with unit_of_work([job := api.submit()], rig.now) as changes:
        [task] = changes.tasks(job=job)
        with pytest.raises(TypeError, match=r"Task\.priority"):
            changes.move(task, "pending", priority=7)


def test_any_field_of_a_locked_job_is_stored(rig, api):
    with unit_of_work([job := api.submit()], rig.now) as changes:
        changes.jobs[job].name = "renamed"
    assert api.job(job)["name"] == "renamed"


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (Job, {"state": "running"}),
        (Job, {"ended_at": None}),
        (Job, {"state": "done"}),
        (Task, {"lane": "any"}),
        (Task, {"state": "done"}),
        (Attempt, {"outcome": ""}),
        (Attempt, {"ended_at": None}),
    ],
)
def test_the_database_refuses_an_impossible_row(finished, model, change):
    with pytest.raises(IntegrityError), transaction.atomic():
        model.objects.update(**change)


def test_what_a_preview_runs_under_cannot_write_and_its_caller_still_can(api):
    api.submit()
    with pytest.raises(DatabaseError, match=r"read-?only"), transaction.atomic(), read_only():
        Job.objects.update(name="written")
    with read_only():
        assert Job.objects.get().name == ""
    assert Job.objects.update(name="written") == 1
