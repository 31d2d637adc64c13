import pytest

from apps.accounts.models import Membership, Team, User
from tests.support.client import Api
from tests.support.teams import browser_of, member

ML = {"name": "ml", "members": ["ana"], "grants": [{"queue": "ml", "role": "operator"}]}


@pytest.fixture(autouse=True)
def queues(api):
    for name in ("ml.gpu", "web"):
        api.queue(name)


def test_a_team_makes_its_new_members_and_a_change_holds_at_once(api):
    made = api.post("teams/", ML)
    assert made == ML | {"sign_on_members": [], "warnings": [made["warnings"][0]]}
    assert "ana has never signed in" in made["warnings"][0]
    ana = Api("member", user="ana")
    job = ana.submit(queue="ml.gpu")
    assert api.patch("teams/ml/", made | {"grants": [{"queue": "ml", "role": "viewer"}]})["warnings"] == []
    assert "submitter role" in ana.refused(403, "POST", f"jobs/{job}/cancel/")
    entry = api.all("audit/")[0]
    assert (entry["before"], entry["after"]["grants"][0]["role"]) == ({"grants": ML["grants"]}, "viewer")
    api.call("DELETE", "teams/ml/")
    assert ana.refused(404, "GET", f"jobs/{job}/") == f"There is no job {job}."


def test_every_fault_is_named_and_nothing_is_stored(api):
    grants = [{"queue": "mll", "role": "viewer"}, *[{"queue": "web", "role": "viewer"}] * 2]
    faults = api.faults("POST", "teams/", {"name": "a b", "members": ["ana", "b c"], "grants": grants})
    assert set(faults) == {"name", "members.1", "grants.0.queue", "grants.2.queue"}
    assert 'Did you mean "ml"?' in faults["grants.0.queue"]
    faults = api.faults("POST", "teams/", ML | {"grants": [{"queue": "ml", "role": "admin"}, {}]})
    assert set(faults) == {"grants.0.role", "grants.1.queue", "grants.1.role"}
    assert not Team.objects.exists()
    assert not User.objects.filter(username="ana").exists()


def test_a_member_with_a_cluster_wide_role_is_pointed_out(api):
    Api("viewer", user="ana")
    assert "sees every team's jobs" in api.post("teams/", ML)["warnings"][0]


def test_apply_and_export_leave_members_by_sign_on_alone(api):
    api.post("configuration/", {"queues": [{"name": "new"}], "teams": [ML]})
    Membership.objects.create(team=Team.objects.get(), user=User.objects.create(username="sam"), from_sign_on=True)
    assert api.get("configuration/")["teams"] == [ML]
    assert api.post("configuration/", api.get("configuration/"))["changes"] == []
    [change] = api.post("configuration/", {"teams": [{"name": "ml"}]})["changes"]
    assert (change["before"], change["after"]) == (ML, {"name": "ml"})
    assert api.get("teams/ml/")["sign_on_members"] == ["sam"]
    assert "teams" not in Api("operator").get("configuration/")


def test_a_team_s_operator_applies_their_export_while_what_they_only_read_is_unchanged(api):
    api.set_policy("global", {"retry.local": 2, "breaker.enabled": True})
    ana = member(api, "ana", ml="operator", web="viewer")
    document = ana.get("configuration/")
    document["policies"]["global"]["values"]["breaker.enabled"] = "true"  # as `mulligan apply` sends it
    document["queues"].append({"name": "ml.cpu", "weight": 0})
    assert list(ana.faults("POST", "configuration/", document)) == ["queues.3.weight"]
    document["queues"][-1]["weight"] = 2
    assert [change["name"] for change in ana.post("configuration/", document)["changes"]] == ["ml.cpu"]
    document["apps"][0]["description"] = "Mine."
    assert "admin role" in ana.refused(403, "POST", "configuration/", document)


def test_a_granted_queue_cannot_be_deleted(api):
    ana = member(api, "ana", ml__gpu="operator")
    api.post("schedules/", {"name": "theirs", "cron": "@daily", "job": {"app": "hello", "queue": "web"}})
    api.set_policy("queue:web", {"retry.reput_queues": ["ml.gpu"]})
    assert ana.refused(409, "DELETE", "queues/ml.gpu/") == (
        "Queue ml.gpu cannot be deleted: team ana has a role on it; something that you may not see uses it."
    )
    assert "retry.reput_queues of queue:web names it" in api.refused(409, "DELETE", "queues/ml.gpu/")


def test_the_page_keeps_what_was_typed_after_a_refusal(api):
    browser = browser_of("admin")
    typed = {"name": "ml", "members": "ana, ben", "grant.queue": ["mll", ""], "grant.role": ["operator", "viewer"]}
    typed["make_users"] = "on"
    page = browser.post("/teams/new/", typed).content.decode()
    assert "Row 1, queue: There is no queue" in page
    assert 'value="mll"' in page
    assert browser.post("/teams/new/", typed | {"grant.queue": ["ml", ""]}).status_code == 302
    assert api.get("teams/ml/") | {"warnings": []} == ML | {
        "members": ["ana", "ben"],
        "sign_on_members": [],
        "warnings": [],
    }
    assert "operator on" in browser_of("ben").get("/teams/").content.decode()


def test_a_member_of_very_many_queues_can_list_jobs(api):
    team = Team.objects.create(name="all")
    team.memberships.create(user=User.objects.create(username="ana", role="member"))
    grants = [team.grants.model(team=team, queue=f"q{number}", role="viewer") for number in range(1500)]
    team.grants.bulk_create([*grants, team.grants.model(team=team, queue="ml", role="viewer")])
    job = api.submit(queue="ml.gpu")
    api.submit(queue="web")
    assert [each["id"] for each in Api("member", user="ana").all("jobs/")] == [job]
