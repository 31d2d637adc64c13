"""What the policy editor holds back, and what it fills in."""

import json
from urllib.parse import urlencode

import pytest

from apps.policies.models import Policy
from controlplane.core.policy import rules
from tests.support.forms import Form

PAGE, ROUTE = "/policies/queue:default/", "policies/queue:default/"
WAITS = {"retry.local": 1, "backoff.base": "1h"}


@pytest.fixture
def browser(sign_in):
    return sign_in("operator")


def with_rule(form, **cells):
    return form.add_row("rule", **dict.fromkeys((*rules.FIELDS, "ignore_case"), "") | cells)


def harm_in(form):
    return [(each.text, [link.text for link in each.links]) for each in form.page.context["harm"].effects]


def test_a_rule_that_someone_else_removed_stays_removed_and_changes_read_as_sentences(api, browser):
    old = [{"exit_codes": [code], "action": "fail"} for code in (1, 2)]
    api.set_policy("queue:default", {"retry.rules": old})
    form = with_rule(Form(browser, PAGE), signals="KILL", action="reput", memory_factor="2")
    api.set_policy("queue:default", {"retry.rules": old[1:]})
    form = form.held()
    assert "Rule removed: if the exit code is 1, fail the task" in form.page.text
    form.saved()
    assert [rule["action"] for rule in api.get(ROUTE)["values"]["retry.rules"]] == ["fail", "reput"]
    said = "Rule 2 added: if the signal is SIGKILL, re-put to another worker, with 2 times the memory"
    assert [said in browser.get(path).text for path in (PAGE, "/audit/")] == [True, True]
    assert "&quot;action&quot;" not in browser.get("/audit/").text


def test_a_yes_holds_for_no_more_harm_than_was_shown(rig, api, browser):
    api.set_policy("queue:default", WAITS)
    worker = rig.join("w")
    first = rig.submit(name="early")
    worker.fail()
    form = Form(browser, PAGE).held({"retry.local": "0"})
    assert harm_in(form) == [("1 job will fail at once, which ends 1 unfinished task.", [f"early #{first}"])]
    rig.submit(), worker.fail()
    form = form.held({"confirmed": form.offered("confirmed")})
    assert "2 jobs will fail" in form.saved({"confirmed": form.offered("confirmed")})


def test_a_rule_that_ends_waiting_jobs_as_successes_asks_first(rig, api, browser):
    api.set_policy("queue:default", WAITS)
    worker = rig.join("w")
    job = rig.submit()
    worker.fail()
    form = with_rule(Form(browser, PAGE), action="succeed").held()
    assert harm_in(form) == [("1 waiting task will count as a success, with no retry.", [f"hello #{job}"])]


@pytest.mark.parametrize(("locks", "count"), [({}, 1), ({"lock:history.retention": "on"}, 3)])
def test_a_shorter_retention_says_how_many_jobs_it_deletes(rig, api, browser, clock, locks, count):
    api.post("apps/", {"name": "kept", "command": ["true"]})
    api.set_policy("app:kept", {"history.retention": "30d"})
    old = [rig.submit(), rig.submit(app="kept"), rig.submit(policy={"history.retention": None})]
    for job in old:
        api.post(f"jobs/{job}/cancel/")
    clock.shift(7200)
    api.post(f"jobs/{rig.submit()}/cancel/")
    form = Form(browser, PAGE).held({"history.retention": "1h"} | locks)
    assert harm_in(form)[0][0].startswith(f"{count} finished job")
    form.saved({"confirmed": form.offered("confirmed")})
    for _ in range(3):
        clock.shift(60), rig.run()
    assert len(api.all("jobs/")) == 4 - count


def test_the_admin_site_merges_rules_too(api, browser):
    path = f"/admin/policies/policy/{Policy.objects.get(scope='queue:default').pk}/change/"
    api.set_policy("queue:default", {"retry.rules": [theirs := {"exit_codes": [1], "action": "fail"}]})
    form = browser.post(path, {"retry.rules": '[{"action": "reput"}]', "based_on": 0}).context["adminform"].form
    assert browser.post(path, {field.name: field.value() or "" for field in form}).status_code == 302
    assert api.get(ROUTE)["values"] == {"retry.rules": [theirs, {"action": "reput"}]}


def test_a_link_fills_the_form_in_and_saves_nothing(api, browser):
    api.set_policy("queue:default", {"retry.rules": [{"action": "reput"}]})
    rule = {"output": "Full", "action": "fail"}
    query = urlencode({"set": "attempt.timeout=5m", "rule": json.dumps(rule), "why": "it hangs"})
    form = Form(browser, PAGE, browser.get(f"{PAGE}?{query}"))
    assert 'id="attempts-keys" class="card flush keys" open' in form.page.text
    assert api.get(ROUTE)["revision"] == 1
    form.saved()
    assert api.get(ROUTE)["values"] == {"attempt.timeout": 300, "retry.rules": [rule, {"action": "reput"}]}
    assert api.all(f"{ROUTE}revisions/")[0]["comment"] == "it hangs"


@pytest.mark.parametrize("query", ["set=nothing=1", "rule=[1]", "rule={"])
def test_a_wrong_link_is_named(browser, query):
    assert "the link is wrong" in browser.get(f"{PAGE}?{query}").text
