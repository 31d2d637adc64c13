"""What every form that edits something does."""

import os
from random import Random

import pytest

from apps.accounts.models import Token
from apps.audit.models import Entry
from tests.support import generated
from tests.support.forms import Form

ROWS = dict.fromkeys(("default", "choices", "min", "max", "description"), "") | {"type": "string", "dash": "refused"}


@pytest.fixture
def browser(sign_in):
    return sign_in("admin")


@pytest.mark.parametrize("make", generated.MAKERS)
def test_saving_changes_only_what_was_typed(api, browser, make):
    for seed in range(int(os.environ.get("WALKS", 6))):
        page, route, edit = make(api, Random(seed), f"made-{seed}")
        before, entries = api.get(route), Entry.objects.count()
        assert Form(browser, page).saved().startswith("Nothing was changed."), seed
        assert Entry.objects.count() == entries
        Form(browser, page).saved(edit)
        changed = {name: value for name, value in api.get(route).items() if value != before[name]}
        assert {name: changed[name] for name in changed.keys() - {"version", "updated_at"}} == edit, seed


def test_a_clash_is_shown_and_a_yes_holds_only_for_what_was_shown(api, browser):
    form = Form(browser, "/queues/default/edit/")
    api.patch("queues/default/", {"weight": 5, "state": "paused"})
    form = form.held({"weight": "2", "max_running": "7"})
    assert form.page.context["form"].clashes == [("Weight", "5", "2")]
    assert form.held()["max_running"] == "7"
    api.patch("queues/default/", {"weight": 6})
    form = form.held({"overwrite": form.offered("overwrite")})
    assert "kept: State." in form.saved({"overwrite": form.offered("overwrite")})
    assert [api.get("queues/default/")[field] for field in ("weight", "max_running", "state")] == [2, 7, "paused"]


def test_a_parameter_with_no_name_is_refused_and_an_empty_row_is_left_out(api, browser):
    form = Form(browser, "/apps/hello/edit/").add_row("parameter", **ROWS | {"max": "5"}, name=" ", needed="required")
    form = form.held()
    assert ("A parameter has no name" in form.page.text, form["parameter.max"]) == (True, "5")
    form.saved({"parameter.max": "", "description": "new"})
    assert [api.get("apps/hello/")[field] for field in ("parameters", "description")] == [{}, "new"]


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ({"choices": "fast, slow"}, "choices: This needs the type choice, and the parameter's is string."),
        ({"min": "1"}, "min: This needs the type integer or number"),
        ({"type": "integer", "needed": "optional"}, "An optional integer needs a default."),
    ],
)
def test_a_parameter_s_cells_that_do_not_go_together_are_named(browser, cells, said):
    form = Form(browser, "/apps/hello/edit/").add_row("parameter", **ROWS | {"name": "p", "needed": "required"} | cells)
    assert said in form.held().errors["__all__"]


def test_changes_to_different_parts_of_one_field_are_both_kept(api, browser):
    api.patch("apps/hello/", {"env": {"OLD": "a\rb"}, "parameters": {"n": {"type": "integer", "default": 1}}})
    form = Form(browser, "/apps/hello/edit/").add_row("parameter", **ROWS, name="mine", needed="required")
    api.patch("apps/hello/", {"env": {"OLD": "a\rb", "THEIRS": "t"}, "command": ["true"]})
    form.saved({"env": form["env"] + "\r\nMINE=m", "parameter.type": ["string", "string"]})
    app = api.get("apps/hello/")
    assert (app["env"], app["command"]) == ({"OLD": "a\rb", "THEIRS": "t", "MINE": "m"}, ["true"])
    assert app["parameters"] == {"n": {"type": "string", "default": "1"}, "mine": {"type": "string"}}


def test_a_team_s_form_does_not_bring_back_a_member_or_a_role_that_was_taken_away(api, browser):
    api.post("queues/", {"name": "etl"}), api.post("users/", {"name": "cy"})
    api.post("teams/", {"name": "t", "members": ["ana", "ben"], "grants": [{"queue": "etl", "role": "operator"}]})
    team, user = Form(browser, "/teams/t/edit/"), Form(browser, "/users/ben/edit/")
    api.patch("teams/t/", {"members": ["ana"], "grants": [{"queue": "etl", "role": "viewer"}]})
    team.add_row("grant", queue="default", role="viewer").saved({"members": "ana ben cy"})
    user.saved({"email": "ben@example.com"})
    stored = api.get("teams/t/")
    assert (stored["members"], [grant["role"] for grant in stored["grants"]]) == (["ana", "cy"], ["viewer"] * 2)


def test_steps_that_two_people_add_to_a_workflow_are_both_kept(api, browser):
    api.post("workflows/", {"name": "w", "steps": (steps := [{"name": "a", "app": "hello"}])})
    form = Form(browser, "/workflows/w/edit/")
    api.patch("workflows/w/", {"steps": [*steps, {"name": "theirs", "app": "hello"}]})
    form.saved({"definition": form["definition"].replace("steps:", "steps:\n- {name: mine, app: hello}")})
    assert [step["name"] for step in api.get("workflows/w/")["steps"]] == ["mine", "a", "theirs"]


@pytest.mark.parametrize(
    ("typed", "command"),
    [
        ('["echo", "a b"]', ["echo", "a b"]),
        ('[\r\n  "true"\r\n]', ["true"]),
        ('[ "$a" = b ]', ["[", "$a", "=", "b", "]"]),
        ("sh -c \\\r\n 'a \\\r\nb' \"c\\\r\nd\"", ["sh", "-c", "a \\\nb", "cd"]),
    ],
)
def test_a_command_is_read_as_it_was_meant(api, browser, typed, command):
    Form(browser, "/apps/hello/edit/").saved({"command": typed})
    assert api.get("apps/hello/")["command"] == command


@pytest.mark.parametrize(
    ("path", "typed", "field", "words"),
    [
        ("/apps/hello/edit/", {"command": "['echo', 'a']"}, "command", "double quotes"),
        ("/apps/hello/edit/", {"pattern": "^up"}, "pattern", "only if Ready is output"),
        ("/apps/new/", {"name": "hello", "command": "true"}, "name", "Choose another name"),
        ("/queues/new/", {"name": "default"}, "name", "Choose another name"),
        ("/tokens/", {"user": "admin-persno"}, "user", 'Did you mean "admin-person"?'),
        ("/tokens/", {"apps": "helo"}, "apps", 'Did you mean "hello"?'),
        ("/teams/new/", {"name": "t", "members": "admin-persno"}, "members", 'Did you mean "admin-person"?'),
        ("/notifications/new/", {"url": "http://127.0.0.1:9/", "apps": "helo"}, "apps", 'Did you mean "hello"?'),
        ("/notifications/new/", {"url": "http://127.0.0.1:9/", "events": []}, "events", "at least one event"),
        ("/schedules/new/", {"name": "s", "cron": "@daily", "starts": "app:hello", "priority": "x"}, "priority", "x"),
    ],
)
def test_a_slip_is_refused_at_its_field(browser, path, typed, field, words):
    form, entries = Form(browser, path), Entry.objects.count()
    assert words in form.held(typed).errors[field]
    assert Entry.objects.count() == entries


@pytest.mark.parametrize(
    ("path", "typed"),
    [("/tokens/", {"user": "robot", "make_user": "on"}), ("/notifications/new/", {"url": "http://127.0.0.1:9/"})],
)
def test_reloading_the_page_with_a_new_secret_makes_no_second_one(api, browser, path, typed):
    form, before = Form(browser, path), Token.objects.count()
    assert 'id="secret"' in form.send(typed).text
    assert "shown only once" in form.saved()
    assert Token.objects.count() - before + len(api.all("notifications/")) == 1


def test_a_schedule_s_job_is_made_from_fields_and_keeps_what_has_none(api, browser):
    api.post("apps/", {"name": "sum", "command": ["true"], "parameters": {"n": {"type": "integer"}}})
    form = Form(browser, "/schedules/new/").fill({"name": "s", "cron": "@daily", "starts": "app:sum"})
    form = Form(browser, form.path, browser.post(form.path, form.values, headers={"HX-Request": "true"}))
    assert (form.errors, form["cron"]) == ({}, "@daily")
    assert "required" in form.held().errors["params.n"]
    form.saved({"params.n": "3", "policy": "retry.local=2"})
    job = api.get("schedules/s/")["job"]
    assert job == {"app": "sum", "params": {"n": 3}, "policy": {"retry.local": 2}}

    form = Form(browser, "/schedules/s/edit/")
    api.patch("schedules/s/", {"job": job | {"requires": {"cpus": 2}}, "cron": "@hourly"})
    form.saved({"params.n": "4"})
    assert api.get("schedules/s/")["job"] == job | {"requires": {"cpus": 2}, "params": {"n": 4}}
    assert api.get("schedules/s/")["cron"] == "0 * * * *"

    api.post("workflows/", {"name": "w", "parameters": {"day": {}}, "steps": [{"name": "a", "app": "hello"}]})
    Form(browser, form.path).saved({"starts": "workflow:w", "params.n": "", "params.day": "{{scheduled_date}}"})
    assert api.get("schedules/s/")["workflow"] == {"name": "w", "params": {"day": "{{scheduled_date}}"}}


def test_a_button_pressed_while_signed_out_leads_back_to_its_page(client, api):
    answer = client.post("/queues/default/pause/", headers={"Referer": "http://testserver/queues/?a=b"}, follow=True)
    assert answer.context["next"] == "/queues/?a=b"
    assert "Nothing was done, because you were signed out" in answer.text
