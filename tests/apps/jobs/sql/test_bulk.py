import json

import pytest
from django.core.exceptions import FieldDoesNotExist

from apps.jobs.models import Task
from apps.jobs.sql import bulk, rows


@pytest.mark.parametrize("results", [[1, True, 1], [{"a": 0}, {"a": False}, {"a": 0}], ["1", None, "1"], ["x"] * 3])
def test_values_that_only_look_alike_are_each_stored_as_they_are(api, results):
    job = api.submit()
    made = [rows.new(Task, job_id=job, index=index, result=result) for index, result in enumerate(results, 1)]
    bulk.insert(made)
    assert json.dumps([Task.objects.get(id=task.pk).result for task in made]) == json.dumps(results)
    for task, result in zip(made, [*results[1:], results[0]], strict=True):
        task.result = result
    bulk.update(made, ["result"])
    stored = rows.by_id(Task, [task.pk for task in made])
    assert json.dumps([task.result for task in stored]) == json.dumps([*results[1:], results[0]])


def test_a_row_made_quickly_is_the_one_that_django_makes():
    quick, other, usual = rows.new(Task, index=3), rows.new(Task), Task(index=3)
    assert vars(quick) | {"_state": None} == vars(usual) | {"_state": None}
    assert quick.spent is not other.spent


@pytest.mark.parametrize("name", ["priorty", "is_driver", "attempts"], ids=["misspelt", "property", "reverse relation"])
def test_a_name_that_is_no_stored_field_is_refused(api, name):
    with pytest.raises(TypeError, match=f"Task has no stored field named '{name}'"):
        rows.new(Task, **{name: 5})
    task = Task.objects.get(job=api.submit())
    task.priority = 7
    with pytest.raises(FieldDoesNotExist, match=f"Task has no stored field named '{name}'"):
        bulk.update([task], ["priority", name])
    assert Task.objects.get(id=task.pk).priority == 0
