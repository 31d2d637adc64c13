"""Every button does what its page showed, or nothing, and says which."""

import pytest
from django.utils import timezone

from apps.accounts.models import Token, User
from apps.audit.models import Entry
from apps.queues.models import Breaker
from tests.support.client import Api
from tests.support.questions import confirm, form_of, told, yes_to

JOB = {"app": "hello"}
STEPS = [{"name": "a", "app": "hello"}]
STALE = "Nothing was done"


@pytest.fixture
def browser(sign_in):
    return sign_in("admin")


@pytest.fixture
def things(api):
    api.queue("etl")
    api.post("schedules/", {"name": "nightly", "cron": "@daily", "job": JOB})
    api.post("workflows/", {"name": "flow", "steps": STEPS})
    api.post("teams/", {"name": "lab"})
    api.post("users/", {"name": "kim"})
    api.patch("apps/hello/", {"command": ["two"]})
    hook = api.post("webhooks/", {"url": "http://127.0.0.1:9/"})["id"]
    Api("viewer")
    return {"hook": hook, "token": Token.objects.get(user__username="viewer").pk}


# Each question, what it posts, what the audit log then has, and a colleague's change that must void a yes.
QUESTIONS = [
    ("/queues/etl/delete/", {}, "queue.delete", ("PATCH", "policies/queue:etl/", {"values": {"retry.local": 2}})),
    ("/schedules/nightly/delete/", {}, "schedule.delete", ("PATCH", "schedules/nightly/", {"overlap": "allow"})),
    ("/workflows/flow/delete/", {}, "workflow.delete", ("PATCH", "workflows/flow/", {"description": "new"})),
    ("/teams/lab/delete/", {}, "team.delete", ("PATCH", "teams/lab/", {"members": ["kim"]})),
    ("/notifications/{hook}/delete/", {}, "webhook.delete", ("PATCH", "webhooks/{hook}/", {"events": ["job.failed"]})),
    ("/tokens/{token}/revoke/", {}, "token.revoke", ("PATCH", "users/viewer/", {"name": "other"})),
    ("/apps/hello/archive/", {}, "app.change", ("POST", "schedules/", {"name": "b", "cron": "@daily", "job": JOB})),
    ("/apps/hello/versions/1/restore/", {}, "app.restore", ("PATCH", "apps/hello/", {"command": ["three"]})),
    ("/users/kim/act/", {"action": "delete"}, "user.delete", ("POST", "users/kim/reset-password/", {})),
    ("/users/kim/act/", {"action": "reset-password"}, "user.password", ("POST", "users/kim/reset-password/", {})),
]


@pytest.mark.parametrize(("path", "posted", "deed", "change"), QUESTIONS)
def test_a_question_comes_first_and_a_yes_holds_only_for_what_it_showed(
    api, browser, things, path, posted, deed, change
):
    def deeds():
        return list(Entry.objects.filter(user="admin-person", action=deed).values_list("action", flat=True))

    path, (method, route, body) = path.format(**things), change
    yes = yes_to(browser.post(path, posted))
    browser.post(path, yes | {"confirmed": ""})
    api.call(method, route.format(**things), body)
    again = browser.post(path, yes)
    assert (STALE in again.text, deeds()) == (True, [])
    browser.post(path, yes_to(again))
    browser.post(path, yes_to(again))  # as on a reload
    assert deeds() == [deed]


def test_a_yes_is_for_one_user_and_one_thing(api, sign_in, things):
    api.queue("ml")
    yes = yes_to(sign_in("admin").get("/queues/etl/delete/"))
    assert STALE in sign_in("admin").post("/queues/ml/delete/", yes).text
    assert STALE in sign_in("operator").post("/queues/etl/delete/", yes).text


def test_a_question_links_to_what_stands_in_the_way_or_will_fail(api, browser, things):
    job = api.submit(queue="etl")
    api.post("schedules/", {"name": "flowing", "cron": "@daily", "workflow": "flow"})
    run = api.post("workflows/flow/runs/")["id"]
    for path, linked in (
        ("/queues/etl/delete/", f"/jobs/{job}/"),
        ("/workflows/flow/delete/", "/schedules/flowing/edit/"),
    ):
        page = browser.get(path).text
        assert ("cannot be deleted" in page, f'href="{linked}"' in page, "confirmed" in page) == (True, True, False)
    effects = browser.get("/apps/hello/archive/").context["question"].effects
    assert [link.text for effect in effects for link in effect.links] == ["flowing", "nightly", "flow", f"Run {run}"]


def test_a_switch_names_the_state_that_it_wants_and_says_if_that_was_so(rig, api, browser, things):
    rig.join("w")
    api.post("workers/w/drain/"), api.patch("users/kim/", {"active": False}), api.call("DELETE", "apps/hello/")
    Breaker.objects.create(queue_id="etl", **dict.fromkeys(("opened_at", "tripped_at", "until"), timezone.now()))
    switches = [
        ("/apps/hello/unarchive/", {}, "was not archived"),
        ("/queues/etl/pause/", {"seen": "open"}, "was paused already"),
        ("/queues/etl/resume/", {"seen": "paused"}, "was open already"),
        ("/queues/etl/close-breaker/", {}, "was not open"),
        ("/schedules/nightly/switch/", {"pause": ""}, "was paused already"),
        ("/schedules/nightly/switch/", {"resume": ""}, "was active already"),
        (f"/notifications/{things['hook']}/switch/", {"off": ""}, "was off already"),
        ("/workers/w/resume/", {}, "was not drained"),
        ("/users/kim/act/", {"action": "activate"}, "was active already"),
        (f"/jobs/{api.post('jobs/run/', {'command': ['true']})['id']}/cancel/", {}, "was cancelled already"),
    ]
    for path, posted, already in switches:
        first, second = (told(browser.post(path, posted, follow=True)) for _ in range(2))
        assert (bool(first), already in first, already in second) == (True, False, True), path


def test_pausing_does_not_reopen_a_queue_that_was_closed_meanwhile(api, browser, things):
    posted = form_of(browser.get("/queues/"), "/queues/etl/pause/")
    api.patch("queues/etl/", {"state": "closed"})
    assert STALE in told(browser.post("/queues/etl/pause/", posted, follow=True))
    assert api.get("queues/etl/")["state"] == "closed"


def test_a_stale_job_page_neither_retries_nor_cancels_nor_moves(rig, api, browser):
    def button(action, **posted):
        fields = form_of(browser.get(f"/jobs/{job}/"), path := f"/jobs/{job}/{action}/") | posted
        return lambda: told(browser.post(path, fields, follow=True))

    worker = rig.join("w")
    job = rig.submit()
    cancel = button("cancel")
    worker.fail()
    retry = button("retry")
    api.post(f"jobs/{job}/retry/"), rig.run()
    assert (STALE in cancel(), api.state(job)) == (True, "running")
    worker.fail()
    assert (STALE in retry(), api.state(job)) == (True, "failed")
    api.patch("apps/hello/", {"command": ["two"]})
    latest = button("retry", latest="")
    api.patch("apps/hello/", {"command": ["three"]})
    assert (STALE in latest(), api.state(job)) == (True, "failed")
    api.patch("queues/default/", {"state": "paused"})
    assert button("retry", latest="")() == (
        f"Retried job {job} with the latest version. It is still held by the paused queue default."
    )


def test_a_stale_rescale_does_not_undo_a_colleague_s(api, browser):
    job = api.submit(service={"replicas": 2})
    posted = form_of(browser.get(f"/jobs/{job}/"), path := f"/jobs/{job}/rescale/") | {"replicas": "3"}
    api.patch(f"jobs/{job}/", {"service": {"replicas": 9}})
    assert "rescaled to 9" in told(browser.post(path, posted, follow=True))
    posted = form_of(browser.get(f"/jobs/{job}/"), path) | {"replicas": "3"}
    assert told(browser.post(path, posted, follow=True)) == "Rescaled from 9 to 3."


def test_a_stale_run_page_does_not_retry(rig, api, browser, things):
    def fields():
        return form_of(browser.get(f"/runs/{run}/"), path) | {"latest": ""}

    worker = rig.join("w")
    run = api.post("workflows/flow/runs/")["id"]
    rig.run(), worker.fail()
    api.patch("apps/hello/", {"command": ["three"]})
    path = f"/runs/{run}/retry/"
    posted = fields()
    api.patch("apps/hello/", {"command": ["four"]})
    assert "one of its apps has changed" in told(browser.post(path, posted, follow=True))
    posted = fields()
    assert told(browser.post(path, posted, follow=True)) == f"Retried run {run} with the latest version."
    rig.run(), worker.fail()
    assert "has been retried" in told(browser.post(path, posted, follow=True))


def test_a_schedule_that_was_changed_since_its_page_was_shown_is_not_run(api, browser, things):
    seen = browser.get(path := "/schedules/nightly/run/").context["seen"]
    api.patch("schedules/nightly/", {"workflow": "flow"})
    refused = browser.post(path, {"seen": seen})
    assert (STALE in refused.text, "starts workflow flow" in refused.text, api.all("runs/")) == (True, True, [])
    assert browser.post(path, {"seen": refused.context["seen"]})["Location"].startswith("/runs/")


def test_ticked_jobs_are_acted_on_only_as_the_list_showed_them(rig, api, sign_in):
    browser, own = sign_in("submitter"), Api("submitter", user="submitter-person")
    starts, stays, retried = own.submit_many(3)
    others = api.submit()
    posted = form_of(browser.get("/jobs/?state=pending"), path := "/jobs/actions/?state=pending")
    rig.join("w"), rig.advance(1)
    api.post(f"jobs/{retried}/cancel/"), api.post(f"jobs/{retried}/retry/")
    ticked = [starts, stays, retried, others]
    said = told(browser.post(path, posted | {"action": "cancel", "job": ticked}, follow=True))
    assert list(map(api.state, ticked)) == ["running", "cancelled", "pending", "pending"]
    assert all(part in said for part in ("Cancelled 1 job.", "no longer matches", "been retried", "operator role"))


@pytest.mark.parametrize("posted", [{"job": "x"}, {"job": "1", "shown_at": "x"}, {"scope": "matching", "action": "x"}])
def test_bad_input_to_a_bulk_action_is_named(api, browser, posted):
    job = api.submit()
    assert '"x"' in told(browser.post("/jobs/actions/", {"action": "cancel"} | posted, follow=True))
    assert api.state(job) == "pending"


def test_a_yes_to_many_jobs_cannot_be_widened(api, browser):
    counted, other = api.submit(name="one"), api.submit()
    yes = yes_to(browser.post("/jobs/actions/?q=one", {"action": "cancel", "scope": "matching"}))
    browser.post("/jobs/actions/", yes)
    assert [api.state(counted), api.state(other)] == ["cancelled", "pending"]


def test_deactivating_asks_and_names_one_s_own_account(api, browser):
    User.objects.create_user("boss", role="admin", password="long enough to pass")
    assert "This is your own account." in browser.post("/users/admin-person/act/", {"action": "deactivate"}).text
    assert "is deactivated" in told(confirm(browser, "/users/admin/act/", {"action": "deactivate"}))


@pytest.mark.parametrize(("action", "deed"), [(" CANCEL", "Cancel 1 job?"), ("Run_Now", "There is nothing to do")])
def test_a_question_takes_every_spelling_of_an_action_that_rest_takes(api, browser, action, deed):
    api.submit()
    assert deed in browser.post("/jobs/actions/", {"action": action, "scope": "matching"}).text
