import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from apps.accounts.models import Team, User
from apps.accounts.permissions import actor_for
from apps.accounts.services import server, users
from controlplane.core.parsing.errors import Conflict, Invalid
from tests.support.client import Api
from tests.support.questions import confirm

NEW = "correct horse battery"


def signed_in(name, password):
    browser = Client()
    browser.status = browser.post("/login/", {"username": name, "password": password}).status_code
    return browser


def is_in(browser):
    return browser.get("/account/").status_code == 200


def test_a_user_is_added_changed_and_deleted(api):
    Team.objects.bulk_create([Team(name="ml"), Team(name="etl")])
    ana = api.post("users/", {"name": "ana", "teams": ["ml"]})
    assert (ana["role"], ana["teams"], is_in(signed_in("ana", ana["password"]))) == ("member", ["ml"], True)
    assert "exists already" in api.refused(409, "POST", "users/", {"name": "ana"})
    api.patch("users/ana/", api.get("users/ana/") | {"name": "anna", "role": "submitter", "teams": ["etl"]})
    job = Api("submitter", user="anna").submit()
    api.call("DELETE", "users/anna/")
    assert ([user["name"] for user in api.all("users/")], api.job(job)["owner"]) == (["admin"], None)
    change = next(entry for entry in api.all("audit/") if entry["action"] == "user.change")
    assert change["before"] == {"name": "ana", "role": "member", "teams": ["ml"]}
    assert change["after"] == {"name": "anna", "role": "submitter", "teams": ["etl"]}


def test_every_bad_field_is_named(api):
    Team.objects.create(name="ml")
    bad = {"name": "a b", "role": "root", "teams": ["ml", "mll"], "email": "x", "password": "short", "active": "?"}
    faults = api.faults("POST", "users/", bad)
    assert set(faults) == {"name", "role", "teams.1", "email", "password", "active"}
    assert 'Did you mean "ml"?' in faults["teams.1"]
    assert "MULLIGAN_OIDC_ISSUER" in api.faults("POST", "users/", {"name": "ana", "subject": "1"})["subject"]


def test_deactivating_stops_sessions_for_good_and_tokens_until_activation(api):
    password = api.post("users/", {"name": "kim", "role": "viewer"})["password"]
    browser, asleep, token = signed_in("kim", password), signed_in("kim", password), Api("viewer", user="kim")
    api.patch("users/kim/", {"active": False})
    assert (is_in(browser), is_in(signed_in("kim", password))) == (False, False)
    token.refused(401, "GET", "jobs/")
    api.patch("users/kim/", {"active": True})
    assert (is_in(asleep), is_in(signed_in("kim", password)), token.all("jobs/")) == (False, True, [])


def test_a_reset_lifts_a_lockout_and_ends_sessions(api):
    browser = signed_in("kim", api.post("users/", {"name": "kim"})["password"])
    assert [signed_in("kim", "wrong").status for _ in range(5)][-1] == 429
    password = api.post("users/kim/reset-password/")["password"]
    assert (is_in(browser), is_in(signed_in("kim", password))) == (False, True)
    entries = api.all("audit/")
    assert (entries[0]["before"], entries[0]["after"]) == ({"password": "(hidden)"}, {"password": "(hidden, new)"})
    assert password not in str(entries)
    assert User.objects.get(username="kim").password not in str(entries)


@pytest.mark.parametrize("role", ["member", "viewer", "admin"])
def test_everyone_changes_their_own_password(api, role):
    old = api.post("users/", {"name": "kim", "role": role})["password"]
    here, elsewhere = signed_in("kim", old), signed_in("kim", old)
    form = {"current_password": old, "password": NEW, "again": NEW}
    assert "not your password" in here.post("/account/", form | {"current_password": "wrong"}).text
    assert "passwords differ" in here.post("/account/", form | {"again": "other"}).text
    assert here.post("/account/", form).status_code == 302
    assert (is_in(here), is_in(elsewhere), is_in(signed_in("kim", NEW))) == (True, False, True)
    back = {"current_password": NEW, "password": old}
    api.refused(403, "POST", "users/kim/password/", back)
    Api(role, user="kim").post("users/kim/password/", back)
    assert is_in(signed_in("kim", old))


def test_guessing_the_current_password_leads_to_a_lockout(api):
    password, kim = api.post("users/", {"name": "kim"})["password"], Api("member", user="kim")
    for guess in [*["wrong"] * 5, password]:
        faults = kim.faults("POST", "users/kim/password/", {"current_password": guess, "password": NEW})
    assert "Too many tries" in faults["current_password"]


def test_the_last_admin_stays_whatever_the_way_in(api):
    assert "admin is the last admin." in api.refused(409, "DELETE", "users/admin/")
    browser = signed_in("kim", api.post("users/", {"name": "kim", "role": "admin"})["password"])
    for change in ({"role": "operator"}, {"active": False}, {"has_password": False}):
        assert "last admin who can sign in" in api.refused(409, "PATCH", "users/kim/", change)
    for action in ("deactivate", "delete"):
        assert "last admin" in confirm(browser, "/users/kim/act/", {"action": action}).text
    assert "last admin" in browser.post("/users/kim/edit/", {"name": "kim", "role": "viewer"}, follow=True).text
    kim = User.objects.get(username="kim")
    assert browser.post(f"/admin/accounts/user/{kim.pk}/delete/", {"post": "yes"})["Location"] == "/users/"
    for command in (server.reset_password, server.set_role):
        with pytest.raises(Invalid, match="last admin"):
            command("kim", "viewer")
    assert browser.get("/users/").status_code == 200


def test_admins_who_remove_each_other_at_once_leave_one(transactional_db):
    admins = [User.objects.create_user(f"admin{number}", role="admin", password=NEW) for number in range(6)]
    start = threading.Barrier(len(admins))

    def remove(number):
        actor, name = actor_for(admins[number - 1]), admins[number].username
        start.wait()
        try:
            change = [None, {"role": "viewer"}, {"active": False}][number % 3]
            users.change_user(actor, name, change) if change else users.delete_user(actor, name)
        except Conflict as refusal:
            return refusal.code
        finally:
            connection.close()

    with ThreadPoolExecutor(len(admins)) as pool:
        assert list(filter(None, pool.map(remove, range(len(admins))))) == ["last_admin"]
    assert User.objects.filter(role="admin", is_active=True).count() == 1


@pytest.mark.parametrize("change", [None, {"active": False}, {"role": "viewer"}, {"name": "boss"}])
@pytest.mark.parametrize("successor_has_password", [True, False])
def test_a_restart_does_not_bring_the_first_admin_back(db, change, successor_has_password):
    token, ana = server.local_token(""), Api(user="ana")
    if successor_has_password:
        assert server.ensure_first_admin()
        ana.post("users/ana/reset-password/")
    ana.call("PATCH" if change else "DELETE", "users/admin/", change)
    before = ana.all("users/")
    token = server.local_token(token)
    assert (server.ensure_first_admin(), server.local_token(token)) == (None, token)
    assert ana.call("GET", "users/", Authorization=f"Bearer {token}")["results"] == before


def test_the_list_pages_and_searches_in_a_fixed_number_of_queries(api, sign_in):
    browser, team = sign_in("admin"), Team.objects.create(name="ml")

    def queries():
        with CaptureQueriesContext(connection) as made:
            browser.get("/users/")
            api.all("users/")
        return len(made)

    team.memberships.create(user=User.objects.get(username="admin"))
    few = queries()
    for number in range(60):
        team.memberships.create(user=User.objects.create(username=f"u{number:02}"))
    assert queries() == few
    assert [len(browser.get(f"/users/?{query}").context["people"]) for query in ("", "after=u47", "q=U1")] == [
        50,
        12,
        10,
    ]
