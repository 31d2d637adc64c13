import json

import pytest

from apps.common import bulk, rows
from apps.jobs.models import Task


@pytest.mark.parametrize("results", [[1, True, 1], [{"a": 0}, {"a": False}, {"a": 0}], ["1", None, "1"], ["x"] * 3])
def test_values_that_only_look_alike_are_each_stored_as_they_are(api, results):
    job = api.submit()
    made = [rows.new(Task, job_id=job, index=index, result=result) for index, result in enumerate(results, 1)]
    bulk.insert(made)
    assert json.dumps([Task.objects.get(id=task.pk).result for task in made]) == json.dumps(results)
    for task, result in zip(made, [*results[1:], results[0]], strict=True):
        task.result = result
    bulk.update(made, ["result"])
    stored = rows.among(Task, "id", [task.pk for task in made])
    assert json.dumps([task.result for task in stored]) == json.dumps([*results[1:], results[0]])


def test_a_row_made_quickly_is_the_one_that_django_makes():
    quick, other, usual = rows.new(Task, index=3), rows.new(Task), Task(index=3)
    assert vars(quick) | {"_state": None} == vars(usual) | {"_state": None}
    assert quick.spent is not other.spent
