"""Pasted text, and edits whose parts depend on each other."""

import json

import pytest

from apps.accounts.permissions import SYSTEM
from apps.configuration.services import policies
from apps.policies.models import Policy
from tests.support.forms import Form

RULE = {"exit_codes": [75], "action": "fail"}


@pytest.fixture
def browser(sign_in):
    return sign_in("admin")


@pytest.fixture
def schedule(api, browser):
    for name in "ab":
        api.post("apps/", {"name": name, "command": ["true"], "parameters": {"n": {"default": "x"}}})

    def opened(**job):
        api.post("schedules/", {"name": "s", "cron": "@daily", "job": {"app": "a", **job}})
        return Form(browser, "/schedules/s/edit/")

    return opened


def choose(form, starts):
    form.fill({"starts": starts})
    return Form(form.browser, form.path, form.browser.post(form.path, form.values, headers={"HX-Request": "true"}))


def test_pasted_text_is_read_as_it_looks_or_refused(api, browser):
    for field, typed, words in [
        ("command", "echo \u201ca b\u201d", "curly quote"),
        ("command", "[ 'echo', 'a' ]", "double quotes"),
        ("env", "A=1\xa0B=2", "unusual space"),
    ]:
        assert words in Form(browser, "/apps/hello/edit/").held({field: typed}).errors[field]
    for typed, command in [
        ('\ufeff["echo", "a"]', ["echo", "a"]),
        ("echo a \\ \r\n b\xa0\r\n", ["echo", "a", "b"]),
        ("echo '\u201ca\xa0b\u201d'", ["echo", "\u201ca\xa0b\u201d"]),
        ("true", ["true"]),
    ]:
        Form(browser, "/apps/hello/edit/").saved({"command": typed})
        assert api.get("apps/hello/")["command"] == command


def test_items_that_a_colleague_gives_a_schedule_are_kept(api, schedule):
    form = schedule()
    for count in (2, 3):
        items = [{"n": str(n)} for n in range(count)]
        api.patch("schedules/s/", {"job": {"app": "a", "array": {"items": items}}})
        form.saved({"cron": f"{count} * * * *"})
        assert api.get("schedules/s/")["job"]["array"]["items"] == items
        form = choose(Form(form.browser, form.path), "app:a")
        assert "kind" not in form.values


def test_parameters_typed_for_one_app_do_not_reach_another(api, schedule):
    form = schedule()
    api.patch("schedules/s/", {"job": {"app": "b", "priority": 4}})
    form = form.held({"params.n": "for a"})
    form.saved({"overwrite": form.offered("overwrite")})
    job = api.get("schedules/s/")["job"]
    assert (job["app"], job["params"], job["priority"]) == ("a", {"n": "for a"}, 4)


def test_a_schedule_s_new_app_gets_no_empty_value_of_the_old_one(api, schedule):
    choose(schedule(params={"n": ""}), "app:hello").saved()
    assert api.get("schedules/s/")["job"]["params"] == {}


def test_clearing_the_time_to_count_repeats_gives_the_default(api, browser):
    route = f"notifications/{api.post('notifications/', {'url': 'json://127.0.0.1:9/', 'group_for': '1h'})['id']}/"
    Form(browser, f"/{route}edit/").saved({"group_for": ""})
    assert api.get(route)["group_for"] == 600


def test_a_wrong_rule_is_refused_and_hides_no_other(browser):
    policies.change(SYSTEM, "global", {"values": {"retry.rules": [RULE]}})
    path = f"/admin/policies/policy/{Policy.objects.get(scope='global').pk}/change/"
    for typed in (json.dumps([RULE | {"dealy": "5s"}]), '[{"delay": 1e999}]', "[" * 5000):
        assert "retry.rules" in browser.post(path, {"based_on": 1, "retry.rules": typed}).context["adminform"].errors
    assert len(browser.get("/policies/global/", {"rule": '{"delay": {}}'}).context["rules"]) == 2


@pytest.mark.parametrize(
    ("path", "field", "typed"),
    [
        ("/queues/default/edit/", "max_pending", "10.000"),
        ("/queues/default/edit/", "rate_limit", "10.000/h"),
        ("/apps/counted/submit/", "params.n", "10.000"),
        ("/apps/counted/submit/", "size", "10.000"),
        ("/policies/global/", "limits.process_failures", "10.000"),
    ],
)
def test_a_point_between_thousands_is_refused(api, browser, path, field, typed):
    api.post("apps/", {"name": "counted", "command": ["true"], "parameters": {"n": {"type": "integer", "default": 1}}})
    assert "could be 10 or 10000" in Form(browser, path).held({field: typed}).errors[field]


def test_a_bare_number_is_not_taken_for_seconds(rig, api, browser):
    assert "such as 90d" in Form(browser, "/tokens/").held({"expires": "90"}).errors["expires"]
    rig.join("w")
    assert "such as 10m" in browser.post("/workers/w/drain/", {"deadline": "10"}, follow=True).text
    assert api.get("workers/w/")["state"] == "online"


def test_of_two_changes_to_one_rule_the_later_comes_first(api, browser):
    rule = RULE | {"action": "retry_free"}
    api.patch("policies/global/", {"values": {"retry.rules": [rule | {"delay": 30}]}})
    form = Form(browser, "/policies/global/")
    api.patch("policies/global/", {"values": {"retry.rules": [rule | {"delay": 60}]}})
    form.held({"rule.delay": "5m"}).saved()
    policy = api.get("policies/global/")
    assert [each["delay"] for each in policy["values"]["retry.rules"]] == [300, 60]
    assert policy["warnings"] == ['Rule "exit 75" is never reached: rule 1 has the same conditions.']


def test_a_workflow_s_number_that_is_saved_as_text_is_pointed_out(api, browser):
    api.post("apps/", {"name": "any", "function": "a:f"})
    definition = "name: w\nsteps: [{name: a, app: any, params: {p: 0.50}}]"
    assert "steps.0.params.p: 0.50 is passed as text" in Form(browser, "/workflows/new/").saved(
        {"definition": definition}
    )
