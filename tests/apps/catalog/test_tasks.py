import pytest

ADD = {"name": "add", "celery_task": "shop.tasks.add"}


@pytest.mark.parametrize(
    ("fields", "field", "told"),
    [
        ({"command": ["true"]}, "celery_task", "Give a command or a celery_task, not both."),
        ({"django_task": "shop.tasks.add"}, "django_task", "Give a celery_task or a django_task, not both."),
        ({"celery_task": " "}, "celery_task", "The name is empty."),
        ({"python": "python3"}, "python", "A task runs in its worker's interpreter."),
        ({"cwd": "/srv"}, "cwd", "A task runs in its worker's folder."),
        ({"parameters": {"x": {}}}, "parameters", "A task's parameters are always args and kwargs."),
    ],
)
def test_what_a_task_cannot_have_is_refused(api, fields, field, told):
    faults = api.faults("POST", "apps/", ADD | fields)
    assert list(faults) == [field]
    assert told in faults[field]


def test_another_kind_replaces_the_task_and_its_parameters(api):
    stored = api.post("apps/", ADD)
    assert api.patch("apps/add/", {field: stored[field] for field in stored if field != "warnings"}) == stored
    function = api.patch("apps/add/", {"function": "shop:add", "python": "python3", "cwd": "/srv"})
    assert (function["celery_task"], function["parameters"]) == (None, {})
    task = api.patch("apps/add/", {"django_task": "shop.add"})
    assert [task[field] for field in ("function", "python", "cwd", "parameters")] == [None] * 3 + [stored["parameters"]]


@pytest.mark.parametrize(
    ("job", "field"),
    [
        ({"params": {"args": "1, 2"}}, "params.args"),
        ({"params": {"kwargs": [1]}}, "params.kwargs"),
        ({"params": {"x": 1}}, "params.x"),
        ({"array": {"items": [{"args": [1]}, {"args": 2}]}}, "array.items.1.args"),
        ({"params": {"kwargs": None}, "array": {"items": [{"args": [1]}]}}, "params.kwargs"),
    ],
)
def test_arguments_must_be_a_list_and_an_object(api, job, field):
    api.post("apps/", ADD)
    assert list(api.faults("POST", "jobs/", {"app": "add"} | job)) == [field]


def test_an_export_names_only_the_task_and_applies_without_change(api):
    api.post("apps/", ADD)
    exported = api.get("configuration/")
    assert exported["apps"][0] == ADD
    assert api.post("configuration/", exported)["changes"] == []
