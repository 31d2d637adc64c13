"""Where one team's work touches another's. `test_walk` has what holds for every route alike."""

import re

import pytest

from apps.accounts.models import User
from tests.support.client import Api
from tests.support.projects import job_from, join_celery
from tests.support.teams import browser_of, member


@pytest.fixture
def ana(api):
    """An operator on ml, beside a team on web. Each has an app."""
    for name in ("ml", "web", "overflow"):
        api.queue(name)
    for name in ("ml", "web"):
        api.post("apps/", {"name": f"{name}-app", "command": ["true"], "queue": name})
    member(api, "wes", web="operator")
    return member(api, "ana", ml="operator")


def grant(api, **grants):
    api.patch("teams/ana/", {"grants": [{"queue": queue, "role": role} for queue, role in grants.items()]})


def test_a_shared_app_goes_to_one_s_own_queue_and_its_policy_is_nobody_s(api, ana):
    assert [app["name"] for app in ana.all("apps/")] == ["hello", "ml-app"]
    assert ana.faults("POST", "jobs/", {"app": "hello"}) == {
        "queue": "queue: App hello goes to queue default by default, which is not yours. Give one of: ml."
    }
    grant(api, ml="operator", default="operator")
    ana.submit()
    assert "whole cluster" in ana.refused(403, "PATCH", "policies/app:hello/", {"values": {"retry.local": 1}})
    api.post("jobs/run/", {"command": ["true"], "cwd": "/secret"})
    ana.refused(404, "GET", "apps/adhoc/")


def test_to_see_a_queue_is_not_enough_to_use_it(api, ana):
    grant(api, ml="operator", web="viewer")
    theirs, own = api.submit(queue="web"), {"app": "ml-app"}
    reaching = [
        {"app": "web-app", "queue": "ml"},
        own | {"queue": "web"},
        own | {"depends_on": [{"job": theirs}]},
        own | {"policy": {"retry.rules": [{"action": "reput", "queue": "web"}]}},
    ]
    for job in reaching:
        assert "submitter role on queue web" in ana.refused(403, "POST", "jobs/", job)
        ana.refused(403, "POST", "workflows/", {"name": "flow", "steps": [{"name": "a"} | job]})
    grant(api, ml="operator", web="submitter")
    assert len(ana.post("jobs/bulk/", {"jobs": reaching})["ids"]) == len(reaching)
    schedule = {"name": "nightly", "cron": "@daily", "job": {"app": "web-app"}}
    assert "operator role on queue web" in ana.refused(403, "POST", "schedules/", schedule)


def test_a_rollback_brings_back_no_re_put_to_another_queue(api, ana):
    api.set_policy("queue:ml", {"retry.reput_queues": ["web"]})
    ana.set_policy("queue:ml", {"retry.local": 1, "retry.reput_queues": ["web"]})  # what is there may stay
    ana.patch("policies/queue:ml/", {"unset": ["retry.reput_queues"]})
    assert "There is no queue" in ana.refused(400, "POST", "policies/queue:ml/rollback/", {"revision": 1})


def test_a_re_put_job_stays_its_team_s(rig, api, ana):
    worker, wes = rig.join("w"), Api("member", user="wes")
    policy = {"retry.local": 0, "retry.reput": 1, "retry.reput_queues": ["ml"], "backoff.base": 0}
    rig.join("other")
    job = rig.submit(policy, app="web-app")
    for text in ("first", "second"):
        worker = rig.holder(job)
        worker.ready()
        worker.fail_saying(text)
    rig.jump(2)
    assert [attempt["queue"] for attempt in wes.attempts(job)] == ["web", "ml"]
    assert sorted(cause["line"] for cause in wes.all("failures/")) == ["first", "second"]
    assert wes.get("failures/retries/")["retries"][0]["elsewhere"]["tried"] == 1
    assert wes.get("usage/")["total"]["attempts"] == 2
    assert (
        ana.all("jobs/") == ana.all("failures/") == ana.all("usage/") == ana.get("failures/retries/")["retries"] == []
    )
    ana.refused(404, "GET", f"attempts/{api.attempts(job)[1]['id']}/")
    assert b"web-app" not in browser_of("ana").get("/retries.csv").getvalue()


def test_a_retry_revives_and_counts_only_the_dependants_that_one_may_see(rig, api, ana):
    worker, parent = rig.join("w"), rig.submit({"retry.local": 0, "retry.reput": 0}, queue="ml")
    own, theirs = (rig.submit(queue=queue, depends_on=[{"job": parent}]) for queue in ("ml", "web"))
    worker.fail()
    assert "With 1 dependant " in browser_of("ana").get(f"/jobs/{parent}/").content.decode()
    revived = ana.post(f"jobs/{parent}/retry/", {"dependants": True})["dependants"]
    assert (revived["matched"], revived["skipped"], api.state(own), api.state(theirs)) == (1, 0, "pending", "failed")


def test_a_bulk_action_takes_each_queue_s_role_and_follows_a_change_of_it(rig, api, ana):
    grant(api, ml="operator", web="submitter", overflow="viewer")
    for queue in ("ml", "web", "overflow"):
        api.submit(queue=queue)
    ana.submit(queue="web")
    assert ana.post("jobs/actions/", {"action": "run-now", "filter": {}})["matched"] == 1
    assert ana.post("jobs/actions/", {"action": "cancel", "filter": {}})["done"] == 2
    api.submit_many(201, queue="ml")
    action = ana.post("jobs/actions/", {"action": "cancel", "filter": {"state": "pending"}})["id"]
    grant(api, ml="viewer")
    rig.run()
    assert ana.get(f"jobs/actions/{action}/")["done"] == 200


def test_a_reason_names_no_job_or_queue_of_another_team(rig, api, ana):
    for name in ("org.a", "org.b"):
        api.queue(name)
    grant(api, **{"ml": "operator", "org.a": "operator"})
    rig.join("w", slots=2, cpus=2)
    needs = (("ml", 1), ("web", 2), ("ml", 1))
    small, large, blocked = (rig.submit(queue=queue, requires={"cpus": cpus}) for queue, cpus in needs)
    assert f"held for job {large}" in api.reason(blocked)[1]
    assert "held for a job of another queue" in ana.reason(blocked)[1]
    holder, waiter = (rig.submit(queue=queue, concurrency={"key": "k"}) for queue in ("org.b", "org.a"))
    assert f"which job {holder} holds" in api.reason(waiter)[1]
    assert "which a job of another queue holds" in ana.reason(waiter)[1]
    sent = job_from(join_celery(rig, "c", queues=["web"]), queue="ml")
    assert api.reason(sent)[1].endswith("Those online serve web.")
    assert ana.reason(sent)[1].endswith("Those online serve other queues.")
    assert api.state(small) == "running"


def test_a_celery_task_s_relatives_and_a_worker_s_queues_are_those_that_one_may_see(rig, ana):
    worker = join_celery(rig, queues=["ml", "web"])
    family = (("top", "web", ""), ("own", "ml", "top"), ("away", "web", "own"), ("home", "ml", "own"))
    sent = [job_from(worker, name, queue=queue, parent_id=parent) for name, queue, parent in family]
    page = browser_of("ana").get(f"/jobs/{sent[1]}/").content.decode()
    assert re.findall('id="(celery-parent|child-[0-9]+)"', page) == [f"child-{sent[3]}"]
    assert ana.get("workers/w/")["queues"] == ["ml"]


def test_a_workflow_and_its_runs_take_a_role_on_all_their_queues(rig, api, ana):
    api.post("workflows/", {"name": "both", "steps": [{"name": "a", "app": "ml-app"}, {"name": "b", "app": "web-app"}]})
    api.post("schedules/", {"name": "both", "cron": "@daily", "workflow": "both"})
    run = api.post("workflows/both/runs/")["id"]
    assert ana.all("workflows/") == ana.all("runs/") == ana.all("schedules/") == []
    grant(api, ml="operator", web="viewer")
    assert [len(ana.all(path)) for path in ("workflows/", "runs/", "schedules/")] == [1, 1, 1]
    for path in ("workflows/both/runs/", f"runs/{run}/cancel/", "schedules/both/run/"):
        assert "on queue web" in ana.refused(403, "POST", path)
    grant(api, ml="operator", web="submitter")
    ana.post("workflows/both/runs/", Idempotency_Key="once")
    grant(api, ml="operator")
    ana.refused(404, "POST", "workflows/both/runs/", Idempotency_Key="once")


def test_a_run_keeps_its_queues_when_an_app_moves(rig, api, ana):
    ana.post("workflows/", {"name": "flow", "steps": [{"name": "a", "app": "ml-app"}]})
    run = ana.post("workflows/flow/runs/")["id"]
    api.patch("apps/ml-app/", {"queue": "web"})
    rig.run()
    assert ana.job(ana.get(f"runs/{run}/")["steps"][0]["job"])["queue"] == "ml"
    assert ana.all("workflows/") == []


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"policy": {"retry.reput_queues": "overflow"}}, "submitter role on queue overflow"),
        ({"app": "web-app"}, "the queue of app web-app"),
        ({"depends_on": [{"job": "{{params.job}}"}]}, "a reference gives depends_on"),
    ],
)
def test_what_an_admin_saved_is_started_only_by_those_who_may_use_all_that_it_reaches(api, ana, fields, refusal):
    steps = [{"name": "a", "app": "hello", "queue": "ml"} | fields]
    api.post("workflows/", {"name": "flow", "parameters": {"job": {"type": "integer", "default": 1}}, "steps": steps})
    api.post("schedules/", {"name": "nightly", "cron": "@daily", "workflow": "flow"})
    run = api.post("workflows/flow/runs/")["id"]
    ana.post(f"runs/{run}/cancel/")
    ana.patch("schedules/nightly/", {"enabled": False})
    for path in ("workflows/flow/runs/", f"runs/{run}/retry/", "schedules/nightly/run/"):
        assert refusal in ana.refused(403, "POST", path)
    assert refusal in ana.refused(403, "PATCH", "schedules/nightly/", {"enabled": True})


def test_a_name_that_another_team_has_left_gives_no_hold_on_its_work(rig, api, ana):
    wes, flow = Api("member", user="wes"), {"name": "flow", "steps": [{"name": "theirs", "app": "web-app"}]}
    ana.post("workflows/", {"name": "flow", "steps": [{"name": "own", "app": "ml-app"}]})
    assert "all teams share the names" in wes.refused(409, "POST", "workflows/", flow)
    ana.post("schedules/", {"name": "nightly", "cron": "@daily", "workflow": "flow"})
    run = ana.post("schedules/nightly/run/")["run"]
    for path in ("schedules/nightly/", "workflows/flow/"):
        ana.call("DELETE", path)
    wes.post("workflows/", flow)
    replacing = {"name": "nightly", "cron": "@daily", "workflow": "flow", "overlap": "replace"}
    assert "is taken" in wes.refused(409, "POST", "schedules/", replacing)
    assert wes.all("workflows/flow/runs/") == []
    ana.post(f"runs/{run}/cancel/")
    assert [step["name"] for step in ana.post(f"runs/{run}/retry/", {"latest": True})["steps"]] == ["own"]


def test_a_token_that_is_held_to_apps_is_held_to_its_teams_too(api, ana):
    held = Api("member", user="ana", apps=["hello", "web-app"])
    own = held.submit(queue="ml")
    api.submit(app="ml-app")
    api.submit(queue="web")
    assert [job["id"] for job in held.all("jobs/")] == [own]
    assert [app["name"] for app in held.all("apps/")] == ["hello"]
    assert "held to" in held.refused(403, "PATCH", "queues/ml/", {"state": "paused"})


def test_a_demoted_user_s_read_only_token_gains_nothing_from_a_team(api, ana):
    User.objects.filter(username="ana").update(role="operator")
    reader = Api("viewer", user="ana")
    api.patch("users/ana/", {"role": "member"})
    assert [queue["name"] for queue in reader.all("queues/")] == ["ml"]
    reader.refused(403, "POST", "jobs/", {"app": "ml-app"})


def test_pages_offer_each_queue_s_own_buttons(rig, api, ana):
    grant(api, ml="operator", web="viewer")
    worker, jobs = rig.join("w"), {}
    for name in ("ml", "web"):
        api.post("schedules/", {"name": name, "cron": "@daily", "job": {"app": f"{name}-app"}})
        api.post("workflows/", {"name": name, "steps": [{"name": "a", "app": f"{name}-app"}]})
        jobs[name] = rig.submit({"retry.local": 0, "retry.reput": 0}, queue=name)
        worker.fail_saying(name)
    browser = browser_of("ana")

    def offers(page, link):
        return [
            name for name in jobs if link.format(name, jobs[name]) in browser.get(page.format(name, jobs[name])).text
        ]

    assert offers("/queues/", "/queues/{0}/pause/") == offers("/apps/", "/apps/{0}-app/submit/") == ["ml"]
    assert offers("/schedules/", "/schedules/{0}/switch/") == offers("/workflows/", "/workflows/{0}/start/") == ["ml"]
    assert offers("/jobs/{1}/", "/jobs/{1}/retry/") == offers("/policies/queue:{0}/", ">Save<") == ["ml"]
    assert offers("/failures/", "/policies/queue:{0}/?cause=") == ["ml"]  # the app is shared
    assert offers("/workers/", "/drain/") == []
