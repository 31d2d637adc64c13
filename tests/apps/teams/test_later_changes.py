"""What a member may do after an admin has changed an app, a user or a grant."""

import pytest

from apps.accounts.models import Token
from tests.support.client import Api
from tests.support.teams import browser_of, member


@pytest.fixture
def wes(api):
    api.queue("web")
    return member(api, "wes", web="operator")


@pytest.fixture
def ana(api):
    api.queue("ml")
    api.post("apps/", {"name": "train", "command": ["true"], "queue": "ml"})
    return member(api, "ana", ml="operator")


@pytest.mark.parametrize("work", [{"job": {"app": "train"}}, {"workflow": "flow"}], ids=["job", "workflow"])
def test_a_schedule_that_has_changed_teams_gives_no_hold_on_its_earlier_work(rig, api, ana, wes, work):
    ana.post("workflows/", {"name": "flow", "steps": [{"name": "a", "app": "train"}]})
    ana.post("schedules/", {"name": "s", "cron": "@yearly"} | work)
    ana.post("schedules/s/run/")
    rig.run()
    api.patch("apps/train/", {"queue": "web"})
    for method, path in (("POST", "schedules/s/run/"), ("PATCH", "schedules/s/")):
        assert "earlier work" in wes.refused(403, method, path, {"overlap": "replace"})
    [job] = ana.all("jobs/?state=pending")
    ana.post(f"jobs/{job['id']}/cancel/")
    rig.run()
    wes.patch("schedules/s/", {"overlap": "replace"})
    for _ in range(2):
        wes.post("schedules/s/run/", {"overlap": "replace"})


def test_to_see_an_app_is_not_enough_to_run_its_later_versions(api, ana, wes):
    waiting, single, bulk = (ana.submit(app="train", name=name) for name in ("waiting", "single", "bulk"))
    for job in (single, bulk):
        ana.post(f"jobs/{job}/cancel/")
    api.patch("apps/train/", {"queue": "web", "pass_env": ["WEB_PASSWORD"]})
    api.patch("teams/ana/", {"grants": [{"queue": "ml", "role": "operator"}, {"queue": "web", "role": "viewer"}]})
    assert "/use-latest/" not in browser_of("ana").get(f"/jobs/{waiting}/").text
    ana.post(f"jobs/{waiting}/use-latest/")
    ana.post(f"jobs/{single}/retry/", {"latest": True})
    ana.post("jobs/actions/", {"action": "retry", "latest": True, "filter": {"id": bulk}})
    assert [(job["state"], job["version"]) for job in ana.all("jobs/")] == [("pending", 1)] * 3


def test_a_bulk_action_stops_when_its_author_is_deactivated(rig, api, ana, monkeypatch):
    monkeypatch.setattr("apps.jobs.services.bulk_actions._BATCH", 2)
    api.submit_many(3, queue="ml")
    action = ana.post("jobs/actions/", {"action": "cancel", "filter": {"queue": "ml"}})["id"]
    api.patch("users/ana/", {"active": False})
    rig.run()
    ended = api.get(f"jobs/actions/{action}/")
    assert (ended["done"], bool(ended["finished_at"])) == (2, True)


def test_to_be_given_someone_s_name_shows_none_of_their_audit_entries(api, wes, ana):
    ana.patch("queues/ml/", {"weight": 2})
    api.patch("users/ana/", {"name": "ana-old"})
    api.patch("users/wes/", {"name": "ana"})
    wes.patch("queues/web/", {"weight": 2})
    assert {entry["queue"] for entry in wes.all("audit/")} == {"web"}


@pytest.mark.parametrize(("role", "status"), [("viewer", 403), ("submitter", 403), ("operator", 204), ("member", 204)])
def test_a_token_revokes_a_member_token_only_if_it_may_do_as_much(ana, role, status):
    whole = Token.objects.get(user__username="ana").pk
    assert Api(role, user="ana").send("DELETE", f"tokens/{whole}/").status_code == status
