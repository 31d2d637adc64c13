"""A change of an app that its schedules or workflows no longer fit."""

import pytest

from tests.support.client import Api
from tests.support.forms import Form

APP = {"name": "div", "command": ["true"], "parameters": {"a": {"type": "integer"}}}
RENAMED = {"parameters": {"num": {"type": "integer", "default": 1}}}
WHY = "cannot run now. params.a: There is no such parameter. Choose from: num."
WARNINGS = [f"Schedule daily {WHY}", f"Step second of workflow flow {WHY}"]


@pytest.fixture(autouse=True)
def uses(api):
    api.post("apps/", APP)
    api.post("schedules/", {"name": "daily", "cron": "@daily", "job": {"app": "div", "params": {"a": 1}}})
    second = {"name": "second", "app": "div", "params": {"a": "{{steps.first.result}}"}}
    api.post("workflows/", {"name": "flow", "steps": [{"name": "first", "app": "hello"}, second]})


def test_a_change_and_a_restore_name_what_they_break(api):
    assert api.patch("apps/div/", {"description": "Divides."})["warnings"] == []
    assert api.patch("apps/div/", RENAMED)["warnings"] == WARNINGS
    assert api.post("apps/div/versions/1/restore/")["warnings"] == []
    assert api.post("apps/div/versions/3/restore/")["warnings"] == WARNINGS


def test_a_dry_run_of_apply_warns_unless_the_file_changes_them_too(api):
    document = {"apps": [APP | RENAMED]}
    assert api.post("configuration/?dry_run=true", document)["warnings"] == WARNINGS
    document["schedules"] = [{"name": "daily", "cron": "@daily", "job": {"app": "div"}}]
    assert api.post("configuration/?dry_run=true", document)["warnings"] == WARNINGS[1:]


def test_the_form_warns(sign_in):
    said = Form(sign_in("admin"), "/apps/div/edit/").saved({"parameter.name": "num"})
    assert [warning in said for warning in WARNINGS] == [True, True]


def test_a_token_for_one_app_hears_nothing_of_a_workflow_that_it_cannot_see():
    assert Api("admin", "held", apps=["div"]).patch("apps/div/", RENAMED)["warnings"] == WARNINGS[:1]


def test_another_app_s_step_hides_no_warning(api):
    [warning] = api.patch("apps/hello/", {"parameters": {"who": {}}})["warnings"]
    assert warning.startswith("Step first of workflow flow")
    assert api.patch("apps/div/", RENAMED)["warnings"] == WARNINGS
